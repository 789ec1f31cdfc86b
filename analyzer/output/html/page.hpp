// A self-contained page. The job's text only ever reaches it as JSON, and the scripts only set it as text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "output/json_fields.hpp"

namespace stepleak::analyzer {

inline constexpr std::size_t max_name = 300;
inline constexpr std::size_t max_sentence = 1500;

std::string text(std::string_view untrusted, std::size_t limit = max_name);
std::int64_t whole(double value);

template <typename Entry, typename Convert>
Json first_of(const std::vector<Entry>& list, std::size_t limit, const Convert& convert) {
    Json array = Json::array();
    for (std::size_t i = 0; i < std::min(list.size(), limit); ++i) array.push_back(convert(list[i]));
    return array;
}

std::string make_page(std::string_view body, std::string_view script, const Json& data);

}  // namespace stepleak::analyzer

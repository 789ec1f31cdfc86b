// Text, numbers, lists and curves as the page's data holds them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "output/json.hpp"
#include "symbols/call_tree.hpp"

namespace stepleak::analyzer::page {

inline constexpr std::size_t max_sites = 8;
inline constexpr std::size_t max_list = 64;
inline constexpr std::size_t max_name = 300;
inline constexpr std::size_t max_sentence = 1500;

// Each step of coarseness halves a limit.
struct Detail {
    unsigned coarseness = 0;

    [[nodiscard]] std::size_t of(std::size_t limit) const {
        return std::max<std::size_t>(limit >> coarseness, 1);
    }
};

// Printable, and cut at so many bytes.
std::string text(std::string_view untrusted, std::size_t limit = max_name);

std::int64_t whole(double value);

// Evenly spaced values, each as its difference from the one before.
Json curve_json(const Curve& curve, std::size_t points);

// Its stack goes into the tree.
Json site_json(const Site& site, std::int64_t bytes, CallTree& tree);

template <typename Entry, typename Convert>
Json first_of(const std::vector<Entry>& list, std::size_t limit, const Convert& convert) {
    Json array = Json::array();
    for (std::size_t i = 0; i < std::min(list.size(), limit); ++i) array.push_back(convert(list[i]));
    return array;
}

}  // namespace stepleak::analyzer::page

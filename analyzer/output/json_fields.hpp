// What the JSON of several commands has in common. docs/reference.md lists the fields.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "account/accounts.hpp"
#include "symbols/frame.hpp"

namespace stepleak::analyzer {

using Json = nlohmann::ordered_json;

inline constexpr int schema = 1;

// ASCII, since names from the job need not be UTF-8 and the output may go to a terminal.
std::string json_text(const Json& json);

// A whole number where the fraction does not matter.
Json number(double value);
double rounded(double value);

template <typename Value>
void add_if_known(Json& json, const char* key, const std::optional<Value>& value) {
    if (value) json[key] = *value;
}

template <typename List, typename Convert>
Json array_of(const List& list, const Convert& convert) {
    Json array = Json::array();
    for (const auto& entry : list) array.push_back(convert(entry));
    return array;
}

Json frame_json(const Frame& frame);
Json rank_json(std::optional<int> rank);
Json composition_json(const Composition& composition);
Json account_json(const Account& account);
Json accounts_json(const Accounts& accounts);

}  // namespace stepleak::analyzer

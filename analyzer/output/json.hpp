// What the JSON documents of all commands share.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "findings/report.hpp"

namespace stepleak::analyzer {

using Json = nlohmann::ordered_json;

Json frames_json(std::span<const Frame> frames);

// Indented ASCII, since names from the job need not be UTF-8 and the output may go to a terminal.
std::string json_text(const Json& json);

}  // namespace stepleak::analyzer

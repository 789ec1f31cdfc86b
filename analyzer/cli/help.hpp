// The text of --help.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "cli/command.hpp"

namespace stepleak::analyzer {

// Each has a name and a summary.
std::string overview_help(std::span<const std::pair<std::string_view, std::string_view>> commands);

// The command's options still have their defaults.
std::string command_help(std::string_view name, std::string_view summary, Command& command);

}  // namespace stepleak::analyzer

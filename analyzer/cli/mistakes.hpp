// What to say when the command line cannot be read.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "cli/command.hpp"

namespace stepleak::analyzer {

// `words` is the whole command line, which may be a job without `run`.
Error unknown_command(std::span<const std::string> words, std::span<const std::string_view> commands);

// For the first word that the command has no use for.
Error unexpected_word(std::string_view word, Command& command);

// For a complaint of the parser's, such as a missing argument.
Error wrong_usage(std::string_view complaint, const Command& command);

}  // namespace stepleak::analyzer

// Names from a job, which are untrusted, and how they are made safe to show.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

inline std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string joined(std::span<const std::string> parts, std::string_view separator);

// Quoted where a shell would need it, for the commands that we suggest.
std::string shell_word(std::string_view word);

// Valid UTF-8 without control or direction characters: they become escapes such as \x1b.
std::string printable(std::string_view untrusted);

// The columns that printable text takes on a terminal.
std::size_t columns_of(std::string_view text);

}  // namespace stepleak::analyzer

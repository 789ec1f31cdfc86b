// Names from a job, which are untrusted, and how they are made safe to show.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stepleak::analyzer {

inline std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string joined(std::span<const std::string> parts, std::string_view separator);

// At each of these characters. Empty parts are kept.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);

std::string replace_all(std::string_view text, char letter, std::string_view replacement);

// Quoted where a shell would need it, for the commands that we suggest.
std::string shell_word(std::string_view word);

// Valid UTF-8 without control or direction characters: they become escapes such as \x1b.
std::string printable(std::string_view untrusted);

// The same, cut between two characters and ended with "..." if it has more than so many bytes.
std::string printable(std::string_view untrusted, std::size_t max_size);

// The columns that printable text takes on a terminal.
std::size_t columns_of(std::string_view text);

}  // namespace stepleak::analyzer

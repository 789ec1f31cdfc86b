// A job's text in Markdown, where it stays text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

// GitHub refuses a comment of more than 65,536 characters. This leaves room for a last line.
inline constexpr std::size_t max_comment_size = 64'000;

// Longer than any run of backticks in the text, so that the text cannot end it.
std::string fence_for(std::string_view text, std::size_t least);

std::string code(std::string_view untrusted);
std::string prose(std::string_view untrusted);

}  // namespace stepleak::analyzer

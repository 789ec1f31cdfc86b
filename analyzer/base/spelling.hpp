// Matches the words that people type against the ones that exist.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

// Lower case, with `_` as `-`, so that `max_growth` and `Max-Growth` are one word.
std::string folded(std::string_view word);

// The known word that this is most likely a slip for. Empty if none is close.
std::string_view closest_word(std::string_view word, std::span<const std::string_view> known);

// "did you mean 'step'?" if one of the known words is close, else "expected step, trial or second".
std::string suggestion(std::string_view word, std::span<const std::string_view> known);

// The position of the word among the known ones. Throws Error, which calls the word a `what`, with a
// suggestion.
std::size_t choose(std::string_view what, std::string_view word, std::span<const std::string_view> known);

}  // namespace stepleak::analyzer

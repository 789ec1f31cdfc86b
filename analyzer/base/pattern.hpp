// The patterns with which suppressions and rules name frames, types and holders.
#pragma once

#include <string_view>

namespace stepleak::analyzer {

// True if the pattern occurs in the text without cutting a word, so `train.py:2` is not found in
// `train.py:22` nor `Tensor` in `DTensor`. A `*` stands for any characters.
bool occurs_in(std::string_view pattern, std::string_view text);

}  // namespace stepleak::analyzer

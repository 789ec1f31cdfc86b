// The patterns with which suppressions and bounded buffers name frames, types and holders.
#pragma once

#include <span>
#include <string_view>

#include "model/report.hpp"

namespace stepleak::analyzer {

// True if the pattern occurs in the text without cutting a word, so `train.py:2` is not found in
// `train.py:22` nor `Tensor` in `DTensor`. A `*` stands for any characters.
bool occurs_in(std::string_view pattern, std::string_view text);

// Looks in each frame's `file:line in function`, and in its path and its library's name.
bool occurs_in(std::string_view pattern, std::span<const Frame> frames);

}  // namespace stepleak::analyzer

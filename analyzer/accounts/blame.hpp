// Why a request failed, as pure functions. docs/gpu.md gives the rules in words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "model/accounts.hpp"

namespace stepleak::analyzer {

Blame assign_blame(const Shortage& shortage);

// What live bytes at like points have gained for good, if they rose at least so often and still did in the
// last third. A job can run out long before it has the points for a verdict.
std::int64_t lasting_gain(std::span<const std::int64_t> live, std::size_t least_rises);

}  // namespace stepleak::analyzer

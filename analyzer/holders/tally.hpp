// Counts the objects of one type that a pile gains, in whole numbers where they come regularly.
#pragma once

#include <span>

#include "holders/holder.hpp"

namespace stepleak::analyzer {

// `ages` has one entry for each object, and `mean` is how many come in a unit.
Tally count_by_age(std::span<const float> ages, double mean);

// Describes all of them, or else says how many shapes there are.
void add_shapes(Tally& tally, std::span<const TensorInfo> tensors);

}  // namespace stepleak::analyzer

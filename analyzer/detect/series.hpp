#pragma once

#include <cstdint>
#include <vector>

namespace stepleak::analyzer {

struct Sample {
    double position = 0;  // In steps, trials or seconds.
    double bytes = 0;
    double blocks = 0;
};

// By ascending position, at any spacing. A value holds until the next sample, and the last sample ends the
// run.
using Series = std::vector<Sample>;

// Which of a sample's two values is meant.
using Measure = double Sample::*;

}  // namespace stepleak::analyzer

// Lines whose memory grew, but not as a leak does.
#pragma once

#include <vector>

#include "detect/examine.hpp"
#include "detect/findings.hpp"

namespace stepleak::analyzer {

// Adds what has levelled off, and a note for each line that another run might show to leak.
void describe_near_misses(const Subject& subject, const std::vector<Growth>& growths,
                          Examination& examination);

}  // namespace stepleak::analyzer

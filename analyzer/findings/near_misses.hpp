// What a process's lines did that is no finding: they levelled off, were collected, or gained beside a loss.
#pragma once

#include <vector>

#include "findings/examine.hpp"
#include "findings/findings.hpp"

namespace stepleak::analyzer {

// Takes out the growth that is paid for by what its own holder loses, as when a data set is converted in
// place.
void drop_conversions(const Subject& subject, std::vector<Growth>& growths);

// For the sites that have none of the growths.
void describe_near_misses(const Subject& subject, const std::vector<Growth>& growths,
                          Examination& examination);

}  // namespace stepleak::analyzer

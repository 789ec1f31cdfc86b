// Stores inside libraries that the rules know. Each function takes their part out of `growths`, and gives a
// finding for each store and unit. They are taken by site, so a real leak on the same line is still judged.
#pragma once

#include <vector>

#include "findings/findings.hpp"

namespace stepleak::analyzer {

// Those that stop growing, though a run can be too short to show it. Their findings are excused.
std::vector<Finding> take_bounded_stores(const Subject& subject, std::vector<Growth>& growths);

std::vector<Finding> take_unbounded_stores(const Subject& subject, std::vector<Growth>& growths);

// Excuses a finding that only a library's running call keeps, if a rule knows that the call will end.
void excuse_passing_call(Finding& finding);

}  // namespace stepleak::analyzer

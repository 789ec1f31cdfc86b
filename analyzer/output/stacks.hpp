// Which frames and sites say something, for the views that cannot show all.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// The lines of a stack that matter most, outermost first: the user's line, and below it the innermost Python
// line and native function, with the library frames between them folded.
std::vector<std::string> folded_stack(const std::vector<Frame>& frames);

// How many of the first frames only allocate, dispatch, start the program or repeat `before`, which may be
// null. No Python frame does, and none of the user's.
std::size_t count_plumbing(std::span<const Frame> frames, const Frame* before);

// The first site of each line that has a real share of the finding. The cause comes first, however small.
std::vector<const Site*> significant_sites(const Finding& finding);

}  // namespace stepleak::analyzer

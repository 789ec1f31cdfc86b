// Finds the sites of one process that still grow at the end of the run.
#pragma once

#include <map>
#include <vector>

#include "detect/growth.hpp"
#include "detect/scales.hpp"
#include "model/process.hpp"
#include "model/user_code.hpp"

namespace stepleak::analyzer {

// Judges each site, then what is left of each line, then what is left of each domain.
std::vector<Growth> find_growth(const Process& process, const Scales& scales, UserLines& lines);

// The traced sites that have no growth, by line.
std::map<FrameId, Sites> sites_at_rest(const Process& process, const std::vector<Growth>& growths,
                                       UserLines& lines);

}  // namespace stepleak::analyzer

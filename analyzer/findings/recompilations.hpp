// Gathers what a library keeps for each new compilation of a function into one cause.
#pragma once

#include <span>
#include <vector>

#include "findings/findings.hpp"

namespace stepleak::analyzer {

void gather_recompilations(const Subject& subject, std::span<const Growth> growths,
                           std::vector<Draft>& causes);

}  // namespace stepleak::analyzer

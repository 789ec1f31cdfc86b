#pragma once

#include "findings/report.hpp"
#include "gate/verdict.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

// Adds a gap if the folder's latest run of some other command does not pass.
void judge_other_runs(const Dump& dump, const Policy& policy, Report& report);

}  // namespace stepleak::analyzer

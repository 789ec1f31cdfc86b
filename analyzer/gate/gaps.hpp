#pragma once

#include "findings/report.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

// Adds the reasons why the run could have hidden a leak.
void find_gaps(const Dump& dump, Report& report);

}  // namespace stepleak::analyzer

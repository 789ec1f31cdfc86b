#pragma once

#include "model/report.hpp"
#include "model/run.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

// Adds the reasons why the run could have hidden a leak. The report lists the run's members in the same
// order.
void find_gaps(const Run& run, const Settings& settings, Report& report);

}  // namespace stepleak::analyzer

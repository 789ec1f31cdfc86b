// Holds a report's findings against what the job's resources have left.
#pragma once

#include "findings/report.hpp"

namespace stepleak::analyzer {

// Adds up the accounts of each host, and forecasts its memory.
void sum_up_accounts(Report& report);

// Gives each finding the resource that it would use up first, and excuses those whose ends fit together.
void weigh_findings(Report& report);

}  // namespace stepleak::analyzer

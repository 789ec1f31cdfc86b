#pragma once

#include "model/report.hpp"

namespace stepleak::analyzer {

// Adds a finding for each kind of growth without a site that passes the limit of its unit in some process.
void add_unexplained_findings(Report& report);

}  // namespace stepleak::analyzer

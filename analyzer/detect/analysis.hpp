// From a dump to a report, in two parts. Policy acts between them, by giving findings an excuse.
#pragma once

#include <string>

#include "model/report.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

// Finds what grows. Nothing gates yet. Throws Error for an unreadable dump.
Report measure(const std::string& dump, const Settings& settings);

// Whether it would gate by itself, if it had no excuse.
bool is_over_limit(const Finding& finding, const Limits& limits);

// Makes the findings gate that are over the report's limits and have no excuse, ranks them and gives the
// verdict. A finding that already gates stays so.
void judge(Report& report);

}  // namespace stepleak::analyzer

// Knows where a finding will stop growing.
#pragma once

#include "findings/report.hpp"

namespace stepleak::analyzer {

// From its holder's capacity, or from how a cache's keys repeat. Whether that fits is not known here.
void find_end(Finding& finding);

}  // namespace stepleak::analyzer

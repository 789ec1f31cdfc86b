#pragma once

#include "findings/report.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

// Finds what grows in all processes of a dump. Nothing gates yet, and the gaps are only those of the run.
Report measure(const Dump& dump, const Limits& limits);

}  // namespace stepleak::analyzer

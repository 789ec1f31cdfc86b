// The data that the page's scripts draw.
#pragma once

#include <string>

#include "findings/report.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer::page {

// JSON in ASCII. Each step of `coarseness` halves how many findings, stacks and points it holds.
std::string data(const Report& report, const Dump& dump, unsigned coarseness);

}  // namespace stepleak::analyzer::page

// Dead tuples and attribute names that the interpreter keeps for reuse. Its stores of them are bounded, but
// share their sites with live objects, so the shim counts them now and then.
#pragma once

#include <vector>

#include "detect/findings.hpp"

namespace stepleak::analyzer {

// Takes their part off the rates in `growths`, and gives it as an excused finding for each unit.
std::vector<Finding> take_python_spares(const Subject& subject, std::vector<Growth>& growths);

}  // namespace stepleak::analyzer

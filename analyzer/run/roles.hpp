#pragma once

#include <vector>

#include "run/run.hpp"
#include "run/selection.hpp"

namespace stepleak::analyzer {

// Sets `role`, `rank`, `main` and `complete`. The members are linked, and a parent comes before its children.
void assign_roles(std::vector<Member>& members, const Selection& selection);

}  // namespace stepleak::analyzer

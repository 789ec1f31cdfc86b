#pragma once

#include <vector>

#include "model/run.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

// Sets `role`, `rank`, `main` and `complete`. The members are linked, and a parent comes before its children.
void assign_roles(std::vector<Member>& members, const Settings& settings);

}  // namespace stepleak::analyzer

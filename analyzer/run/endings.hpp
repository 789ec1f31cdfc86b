// How each process ended, from its own file, its parent's, or the one that `stepleak run` leaves.
#pragma once

#include <string_view>
#include <vector>

#include "run/run.hpp"

namespace stepleak::analyzer {

// Whether a process that ended like this was stopped by SIGTERM or SIGINT. `timeout` has a status for that.
bool is_stop(int status, int signal, std::string_view program);

// Sets `ending`. The members are linked, and a parent comes before its children.
void find_endings(std::vector<Member>& members);

}  // namespace stepleak::analyzer

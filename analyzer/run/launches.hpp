// Sorts the processes in a folder into runs, so that a reused folder never mixes two.
#pragma once

#include <string>
#include <vector>

#include "run/run.hpp"
#include "run/selection.hpp"

namespace stepleak::analyzer {

// Sets `parent` and `replaced`, and orders the members so that a parent comes before its children.
void link_families(std::vector<Member>& members);

// The members are linked.
void drop_launchers_ranks(std::vector<Member>& members);

// Moves the members that `keep` does not mark to `left_out`, and mends the links of the others.
void leave_out(Run& run, const std::vector<bool>& keep);

// Keeps the run that the selection names, or the latest. The members are linked. Throws Error for an unknown
// name.
void choose_run(Run& run, const Selection& selection);

// Sets `restarted` in the attempts that an elastic launcher has restarted. The members are linked.
void mark_restarted_attempts(Run& run);

// Of those, only the families of main processes can show a leak. The members have their roles.
void drop_short_attempts(Run& run);

}  // namespace stepleak::analyzer

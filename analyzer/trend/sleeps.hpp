// What a run shows of the times in which the hooks on small blocks slept.
#pragma once

#include "records/process.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {

inline bool is_asleep(const Snapshot& snapshot) { return snapshot.coverage == format::Coverage::asleep; }

// What an untraced site gained in sleeps and kept to the end, as a site of its own. Growth that woke the
// hooks is here until then, and at its own sites afterwards.
SiteHistory gained_asleep(const Process& process, const SiteHistory& untraced);

// Whether the axis ends in a sleep that is much longer than all of the run before it, which the shim never
// plans.
bool has_overslept(const Process& process, const Axis& axis);

}  // namespace stepleak::analyzer

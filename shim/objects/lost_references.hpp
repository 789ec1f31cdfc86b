// Finds the line whose native code loses a reference, once a graph has shown which sites make lost objects.
#pragma once

#include "base/guards.hpp"

namespace stepleak::shim::graph {

// The source that knows the arenas sets this.
inline bool (*lies_in_python_arena)(const Locked&, Address address) = nullptr;

// Call it after a graph, with the GIL and neither guard. It does nothing unless that showed lost objects.
void start_following();

// Call it with neither guard. The job may have set or cleared this thread's tracer, and left ours on the
// others.
void stop_following_if_displaced();

// Traced blocks name the libraries that a line calls.
bool needs_audit(const Locked&);

// Call it at the end of each period, and at exit. It writes what has been confirmed.
void review_followed_objects(const Locked&, bool is_exit);

void reset_following();

}  // namespace stepleak::shim::graph

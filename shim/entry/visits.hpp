// Gets work done with the GIL, between two of the job's instructions, from code that may not take the GIL.
#pragma once

namespace stepleak::shim {

// The interpreter's main thread calls `work` once it next runs Python. False if no interpreter runs.
bool request_visit(void (*work)());

// That thread may be waiting for the others. Unless it comes soon, a thread of the shim's own does the work
// once. A process with one thread stays that way, since its malloc takes no locks, and then this is false.
// Call it only on a thread that was taken over, as others may hold the locks that a new thread needs.
bool visit_from_own_thread_if_need_be();

// In a forked child.
void forget_visiting_thread();

}  // namespace stepleak::shim

// Finds the job's interpreter, and joins it: as it starts, or at some point of a running one.
#pragma once

namespace stepleak::shim {

// Call it once, without the lock.
void find_interpreter();

// For an attaching. Call it with the GIL between two of the job's instructions, and with neither guard.
void join_running_interpreter();

}  // namespace stepleak::shim

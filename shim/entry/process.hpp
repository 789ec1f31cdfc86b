// What starting up and attaching have in common.
#pragma once

#include "recorder/recorder.hpp"

namespace stepleak::shim {

// The shim cannot work beside a sanitizer. Asking it for the size of a block would change its report of a
// bad free, and it would report the shim's reading of the heap as the job's errors.
bool has_sanitizer();

// Call these two once, and then set `tracking`. The first gives false if malloc does not reach the shim.
bool start_hooks();
void prepare_to_track();

// Starts the dump and the recorder.
void start_recording(const Inside&, format::Origin origin, bool sees_malloc);

}  // namespace stepleak::shim

// What each file of hooks does at start-up. Looking up the real functions then, and not in a first call,
// leaves the job's dlerror alone.
#pragma once

namespace stepleak::shim {

// False if another library stands ahead of the shim, so that malloc does not reach it.
bool start_malloc_hooks();
void start_new_hooks();
void start_mmap_hooks();
void start_process_hooks();

}  // namespace stepleak::shim

// The sources of memory: hooks that report to the ledger, and figures that go into the dump.
#pragma once

#include <cstdint>

#include "recorder/recorder.hpp"

namespace stepleak::shim {

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): each is constinit.
extern const Source child_source, cuda_source, python_source, thread_source, usage_source;

// Call these at start-up. Looking up the real functions then, and not in a first call, leaves the job's
// dlerror alone. The first gives false if malloc does not reach the shim, since another library is ahead.
bool start_malloc_hooks();
void start_new_hooks();
void start_mmap_hooks();
void start_thread_hooks();
void start_child_hooks();

// Call it at start-up, if the C library's allocator serves the job.
void find_heap_statistics();

// Call the first before the interpreter starts, and the second with the GIL once it runs.
void watch_python_arenas();
void wrap_python_allocators();

// Gives the next usage record a figure of the whole process. A negative value withdraws it.
void set_gauge(format::Gauge gauge, std::int64_t value);

}  // namespace stepleak::shim

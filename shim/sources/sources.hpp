// The sources of memory: hooks that report to the ledger, and figures that go into the dump.
#pragma once

#include <cstdint>

#include "recorder/recorder.hpp"

namespace stepleak::shim {

// NOLINTBEGIN(bugprone-dynamic-static-initializers): each is constinit.
extern const Source array_source, ceiling_source, child_source, copy_source, cuda_source, descriptor_source,
    pool_source, python_source, residency_source, shared_file_source, thread_source, usage_source,
    version_source, xla_source;
// NOLINTEND(bugprone-dynamic-static-initializers)

// Call these at start-up. Looking up the real functions then, and not in a first call, leaves the job's
// dlerror alone. The first gives false if malloc does not reach the shim, since another library is ahead.
bool start_malloc_hooks();
void start_new_hooks();
void start_mmap_hooks();
void start_thread_hooks();
void start_child_hooks();
void start_descriptor_hooks();

// Call it at start-up, if the C library's allocator serves the job.
void find_heap_statistics();

// Call the first before the interpreter starts, and the second with the GIL once it runs.
void watch_python_arenas();
void wrap_python_allocators();

// For the end of an attaching. The first needs the GIL.
void unwrap_python_allocators();
void forget_new_python_blocks(const Locked&);

// Call it as an attaching begins. The job has the driver's functions in variables of its own by then.
void redirect_driver_pointers(const Inside&);

// The pool in Python's arenas that a block lies in, and its room.
Address python_pool_of(Address pooled_block);
std::int64_t free_bytes_in_pool(Address pool);

// Call it in a forked child before it drops the ledger: what it copies is charged to its parent's sites.
void note_inherited_blocks(const Locked&, bool are_tables_whole);
std::int64_t untouched_in_inherited_blocks(const Locked&);

// Call it for a descriptor from memfd_create, before the others.
void note_memory_file(int descriptor);
// Whether the job has just made this file in /dev/shm or with memfd_create, to write to it.
bool is_new_shared_file(int descriptor);
// The job has opened such a file, or has mapped any.
void note_opened_file(const Locked&, SiteId site, int descriptor);
void note_mapped_file(const Locked&, int descriptor, Address start);

// The agent sets this. With the GIL it gives what roles.py describes, or null.
inline Address (*describe_models)() = nullptr;

// Tells the survey of residency how much anonymous memory the process has.
void note_resident_bytes(const Locked&, std::int64_t bytes);

// Writes the usage record of this snapshot, unless it has one.
void write_usage(const Locked&, std::uint32_t snapshot);

// Gives the next usage record a figure of the whole process. A negative value withdraws it.
void set_gauge(format::Gauge gauge, std::int64_t value);

}  // namespace stepleak::shim

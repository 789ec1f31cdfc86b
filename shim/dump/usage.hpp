// The process's memory as the kernel and the allocators see it, for the analyzer to reconcile with the sites.
#pragma once

#include <cstdint>
#include <optional>

#include "base/guards.hpp"

namespace stepleak::shim {

// The figures that take long or take the job's locks. The next usage record carries them. Call it only
// where the job called the shim, never from a hook.
void measure_slow_gauges(const Inside&);

void write_usage(const Locked&, std::uint32_t snapshot, std::optional<std::int64_t> python_slack_bytes);

// The processor time of this process and of its children since its dump began. It shows a job that was
// started without the shim.
void start_processor_times();
void write_processor_times(const Locked&);
bool has_waited_for_children();

// Call it at start-up, if the C library's allocator serves the job.
void find_heap_statistics();

}  // namespace stepleak::shim

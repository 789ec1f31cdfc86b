// What the rest of the shim calls of the GPU hooks. None of it starts CUDA.
#pragma once

#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim {

// Called in a forked child, which can use nothing of its parent's CUDA state.
void forget_cuda_after_fork();

// Writes a usage record for the snapshot if the process has called the driver. Cheap.
void write_device_usage(const Locked&, std::uint32_t snapshot);

// Reads NVML and the driver's pools for the next usage record. It is slow, so it keeps to a time budget
// unless it is forced. The caller must not hold the lock.
void refresh_device_gauges(const Inside&, bool forced);

}  // namespace stepleak::shim

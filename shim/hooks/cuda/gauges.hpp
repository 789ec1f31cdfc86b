#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "hooks/cuda/nvml.hpp"

namespace stepleak::shim::cuda {

// The slow figures of a device and the shim's own count, all of one moment.
struct DeviceReading {
    DeviceUse use;
    std::int64_t pool_cached = 0;
    std::int64_t tracked = 0;
    std::int64_t context = 0;  // What was not tracked at the first reading.
    bool taken = false;
    bool written = false;
};

DeviceReading last_reading(const Locked&, int device);

// Takes a reading at a device's first allocation, and now and then in a job that has no steps.
void poll_device_gauges(const Inside&);

void forget_gauges();

}  // namespace stepleak::shim::cuda

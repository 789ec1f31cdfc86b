// A device's memory as the kernel driver sees it. NVML makes no context.
#pragma once

#include <cstdint>
#include <optional>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

struct DeviceUse {
    std::optional<std::int64_t> process;
    std::int64_t used = 0;
    std::int64_t total = 0;  // 0 if NVML gave no answer.
};

// For a device that the job uses. One thread at a time, without the lock.
DeviceUse read_device_use(const Inside&, int device);

void forget_nvml();

}  // namespace stepleak::shim::cuda

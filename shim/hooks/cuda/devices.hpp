// The totals of each device. All are in bytes, and guarded by the lock.
#pragma once

#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

struct DeviceTotals {
    std::int64_t live = 0;         // In sites.
    std::int64_t elsewhere = 0;    // Of those, managed or imported: NVML does not give them to this process.
    std::int64_t pooled = 0;       // Of those, in the driver's pools.
    std::int64_t recent_peak = 0;  // Since the last usage record.

    bool has_torch_cache = false;
    std::int64_t torch_allocated = 0;  // By PyTorch's own count.
    std::int64_t undecided = 0;        // Given to PyTorch, and not yet known to be a segment or a tensor.
    std::int64_t in_segments = 0;
    std::int64_t in_busy_segments = 0;  // Those with a tensor.
    std::int64_t segment_tensors = 0;

    [[nodiscard]] std::int64_t cached() const { return in_segments - segment_tensors; }
    [[nodiscard]] std::int64_t fragmented() const { return in_busy_segments - segment_tensors; }

    void add_live(std::int64_t bytes);
};

inline constexpr int max_devices = 64;

// The host, and any device past the last, get totals that no gauge reports.
DeviceTotals& totals_of(const Locked&, int device);

// One bit for each device that has totals.
std::uint64_t used_devices();

struct DriverTraffic {
    std::uint64_t calls = 0;
    std::uint64_t acquired = 0;
};
DriverTraffic& driver_traffic(const Locked&);

// For a table that could not grow.
void report_full_table(const Locked&);

void forget_devices();

}  // namespace stepleak::shim::cuda

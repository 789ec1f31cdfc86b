#include "hooks/cuda/gauges.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/system.hpp"
#include "dump/dump.hpp"
#include "hooks/cuda/allocations.hpp"
#include "hooks/cuda/cuda.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/pools.hpp"
#include "policy/budget.hpp"

namespace stepleak::shim {
namespace cuda {
namespace {

using format::Gauge;

constexpr TimeBudget fresh_budget{50 * millisecond, 1000};

constinit TimeBudget budget = fresh_budget;
constinit GrowingGaps turns;
constinit Payload usage_record;
constinit std::array<DeviceReading, max_devices> readings{};
constinit std::atomic<bool> is_reading = false;
constinit std::atomic<Nanoseconds> next_poll = 0;
constinit std::atomic<std::uint64_t> devices_read = 0;

template <typename Visit>
void for_each_device(std::uint64_t devices, Visit visit) {
    for (; devices != 0; devices &= devices - 1) visit(std::countr_zero(devices));
}

void read_device(const Inside& inside, int device) {
    const DeviceUse use = read_device_use(inside, device);
    const std::int64_t pool_reserved = reserved_by_pools(inside, device);
    const Locked locked;
    if (!locked) return;
    const DeviceTotals& totals = totals_of(locked, device);
    DeviceReading& reading = readings[static_cast<std::size_t>(device)];
    reading.use = use;
    reading.pool_cached = std::max<std::int64_t>(pool_reserved - totals.pooled, 0);
    reading.tracked =
        totals.live - totals.elsewhere + totals.cached() + reading.pool_cached + totals.undecided;
    if (use.process && reading.context == 0)
        reading.context = std::max<std::int64_t>(*use.process - reading.tracked, 1);
    reading.taken = true;
    reading.written = false;
}

void append(Payload& usage, Gauge gauge, int device, std::int64_t value) {
    usage.number(gauge).number(device + 1).number(std::max<std::int64_t>(value, 0));
}

void append_reading(Payload& usage, int device, const DeviceReading& reading) {
    append(usage, Gauge::pool_cached_bytes, device, reading.pool_cached);
    append(usage, Gauge::device_tracked_bytes, device, reading.tracked);
    if (reading.use.total == 0) return;
    append(usage, Gauge::device_used_bytes, device, reading.use.used);
    append(usage, Gauge::device_total_bytes, device, reading.use.total);
    if (!reading.use.process) return;
    append(usage, Gauge::device_process_bytes, device, *reading.use.process);
    append(usage, Gauge::device_context_bytes, device, reading.context);
}

void append_device(Payload& usage, int device, DeviceTotals& totals) {
    append(usage, Gauge::device_peak_bytes, device, std::exchange(totals.recent_peak, totals.live));
    if (totals.has_torch_cache) {
        append(usage, Gauge::torch_allocated_bytes, device, totals.torch_allocated);
        append(usage, Gauge::torch_reserved_bytes, device, totals.in_segments);
        append(usage, Gauge::torch_fragmented_bytes, device, totals.fragmented());
    }
    DeviceReading& reading = readings[static_cast<std::size_t>(device)];
    if (reading.taken && !std::exchange(reading.written, true)) append_reading(usage, device, reading);
}

}  // namespace

DeviceReading last_reading(const Locked&, int device) {
    return device >= 0 && device < max_devices ? readings[static_cast<std::size_t>(device)] : DeviceReading{};
}

void poll_device_gauges(const Inside& inside) {
    if (used_devices() != devices_read || coarse_time() >= next_poll) refresh_device_gauges(inside, false);
}

void forget_gauges() {
    if (devices_read.exchange(0) != 0) readings = {};
    is_reading = false;
    next_poll = 0;
    budget = fresh_budget;
    turns = {};
    usage_record.release();
}

}  // namespace cuda

void refresh_device_gauges(const Inside& inside, bool forced) {
    const std::uint64_t devices = cuda::used_devices();
    if (devices == 0 || cuda::is_reading.exchange(true)) return;
    const auto read_all = [&] {
        cuda::for_each_device(devices, [&](int device) { cuda::read_device(inside, device); });
    };
    // A device's first reading tells the size of its context. It also starts NVML, which is no sign of the
    // cost.
    if (cuda::devices_read.exchange(devices) != devices) {
        read_all();
    } else if (forced || cuda::turns.is_due() || coarse_time() >= cuda::next_poll) {
        cuda::budget.run_if(forced, read_all);
    }
    cuda::next_poll = coarse_time() + second;
    cuda::is_reading = false;
}

void write_device_usage(const Locked& locked, std::uint32_t snapshot) {
    const cuda::DriverTraffic& traffic = cuda::driver_traffic(locked);
    if (traffic.calls == 0 && cuda::used_devices() == 0) return;
    cuda::settle_allocations(locked);
    Payload& usage = cuda::usage_record;
    usage.clear();
    usage.number(snapshot);
    usage.number(format::Gauge::driver_calls).number(0).number(traffic.calls);
    usage.number(format::Gauge::driver_acquired_bytes).number(0).number(traffic.acquired);
    cuda::for_each_device(cuda::used_devices(), [&](int device) {
        cuda::append_device(usage, device, cuda::totals_of(locked, device));
    });
    write_record(locked, format::Record::usage, usage);
}

}  // namespace stepleak::shim

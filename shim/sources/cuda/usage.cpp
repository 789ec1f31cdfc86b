// The records about whole devices: their usage at each snapshot, and their running out of memory.
// Nothing here starts CUDA.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/budget.hpp"
#include "base/system.hpp"
#include "dump/dump.hpp"
#include "recorder/recorder.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim::cuda {
namespace {

using format::Gauge;

// The slow figures of a device and the shim's own count, all of one moment.
struct DeviceReading {
    DeviceUse use;
    std::int64_t pool_cached = 0;
    std::int64_t tracked = 0;
    std::int64_t context = 0;  // What was not tracked at the first reading.
    bool taken = false;
    bool written = false;
};

constexpr TimeBudget fresh_budget{50 * millisecond, 1000};

constinit TimeBudget budget = fresh_budget;
constinit GrowingGaps turns;
constinit std::uint64_t turns_taken = 0;
constinit Payload usage_record;
constinit std::array<DeviceReading, max_devices> readings{};
constinit std::atomic<bool> is_reading = false;
constinit std::atomic<Nanoseconds> next_poll = 0;
constinit std::atomic<std::uint64_t> devices_read = 0;
constinit std::atomic<std::uint64_t> failures = 0;

template <typename Visit>
void for_each_device(std::uint64_t devices, Visit visit) {
    for (; devices != 0; devices &= devices - 1) visit(std::countr_zero(devices));
}

std::int64_t cached_in_pools(const DeviceTotals& totals, std::int64_t pool_reserved) {
    return std::max<std::int64_t>(pool_reserved - totals.pooled, 0);
}

std::int64_t tracked_of(const DeviceTotals& totals, std::int64_t pool_reserved) {
    return totals.live - totals.elsewhere + totals.cached + totals.cached_earlier +
           cached_in_pools(totals, pool_reserved) + totals.undecided;
}

void read_device(const Inside& inside, int device) {
    const DeviceUse use = read_device_use(inside, device);
    const std::int64_t pool_reserved = reserved_by_pools(inside, device);
    const Locked locked;
    if (!locked) return;
    const DeviceTotals& totals = totals_of(locked, device);
    DeviceReading& reading = readings[static_cast<std::size_t>(device)];
    reading.use = use;
    // With PyTorch, its own gauges have the free space of all segments.
    reading.pool_cached =
        cached_in_pools(totals, pool_reserved) + (totals.has_torch_cache ? 0 : totals.cached);
    reading.tracked = tracked_of(totals, pool_reserved);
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
        append(usage, Gauge::torch_reserved_bytes, device,
               totals.cached + (is_attached ? totals.torch_allocated + totals.cached_earlier
                                            : totals.segment_tensors - totals.other_blocks));
        append(usage, Gauge::torch_fragmented_bytes, device, totals.fragmented);
    }
    DeviceReading& reading = readings[static_cast<std::size_t>(device)];
    if (reading.taken && !std::exchange(reading.written, true)) append_reading(usage, device, reading);
}

// Reads NVML and the pools for the next usage record. The caller must not hold the lock.
void refresh_device_gauges(const Inside& inside, bool forced) {
    const std::uint64_t devices = used_devices();
    if (devices == 0 || is_reading.exchange(true)) return;
    const auto read_all = [&] { for_each_device(devices, [&](int device) { read_device(inside, device); }); };
    // A device's first reading tells the size of its context. It also starts NVML, which is slow
    // only once, so it does not count against the budget.
    if (devices_read.exchange(devices) != devices) {
        read_all();
    } else if (forced || turns.is_due() || coarse_time() >= next_poll) {
        budget.run_if(forced || is_on_ladder(++turns_taken, 8), read_all);
    }
    next_poll = coarse_time() + second;
    is_reading = false;
}

void write_device_usage(const Locked& locked, std::uint32_t snapshot, Boundary boundary,
                        std::uint64_t /*number*/) {
    if (driver_traffic.calls == 0 && used_devices() == 0) return;
    settle_allocations(locked);
    Payload& usage = usage_record;
    usage.clear();
    usage.number(snapshot);
    usage.number(Gauge::driver_calls).number(0).number(driver_traffic.calls);
    usage.number(Gauge::driver_acquired_bytes).number(0).number(driver_traffic.acquired);
    for_each_device(used_devices(),
                    [&](int device) { append_device(usage, device, totals_of(locked, device)); });
    write_record(locked, format::Record::usage, usage);
    if (boundary == Boundary::step)
        for_each_device(used_devices(), [&](int device) { describe_pinned_space(locked, snapshot, device); });
}

void forget_all() {
    forget_memory();
    forget_segments();
    forget_captures();
    forget_driver_memory();
    forget_pinned_space();
    forget_virtual_memory();
    forget_stream_ordered_memory();
    forget_communicators();
    forget_back_end();
    forget_nvml();
    if (devices_read.exchange(0) != 0) readings = {};
    is_reading = false;
    next_poll = 0;
    budget = fresh_budget;
    turns = {};
    turns_taken = 0;
    usage_record.release();
}

// PyTorch's cache empties itself and tries again. It reports the failures that remain.
bool is_retried(const Owner& owner) {
    if (owner.pool != built_in_pool("cuda_tensor")) return false;
    const Locked locked;
    return locked && totals_of(locked, owner.device).has_torch_cache;
}

}  // namespace

void poll_device_gauges(const Inside& inside) {
    if (used_devices() != devices_read || coarse_time() >= next_poll) refresh_device_gauges(inside, false);
}

std::optional<std::int64_t> tracked_bytes(const Inside& inside, int device) {
    if (device >= max_devices || is_reading.exchange(true)) return std::nullopt;
    const std::int64_t pool_reserved = reserved_by_pools(inside, device);
    is_reading = false;
    const Locked locked;
    return locked ? std::optional(tracked_of(totals_of(locked, device), pool_reserved)) : std::nullopt;
}

std::optional<std::int64_t> unexplained_since_reading(const Inside& inside, int device) {
    if (device >= max_devices || is_reading.exchange(true)) return std::nullopt;
    const std::optional<std::int64_t> process = read_device_use(inside, device).process;
    is_reading = false;
    const std::optional<std::int64_t> tracked = tracked_bytes(inside, device);
    const Locked locked;
    const DeviceReading& last = readings[static_cast<std::size_t>(device)];
    if (!locked || !process || !tracked || !last.use.process) return std::nullopt;
    return (*process - *tracked) - (*last.use.process - last.tracked);
}

bool Call::acquired(std::size_t size, int device) const {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        const Owner owner = current_owner(inside, device);
        if (!is_retried(owner)) record_out_of_memory(inside, format::Refuser::driver, owner, size);
    }
    return succeeded();
}

void record_out_of_memory(const Inside& inside, format::Refuser refuser, const Owner& owner,
                          std::size_t size) {
    const bool on_device = owner.device != host_device;
    const DeviceRoom room =
        on_device && owner.device == current_device() ? room_on_current_device() : DeviceRoom{};
    refresh_device_gauges(inside, true);
    if (const Locked locked; locked) {
        const DeviceReading reading = on_device && owner.device < max_devices
                                          ? readings[static_cast<std::size_t>(owner.device)]
                                          : DeviceReading{};
        const std::uint32_t sequence = take_snapshot(locked, {Boundary::out_of_memory});
        const DeviceTotals& totals = totals_of(locked, owner.device);
        Scoped<Payload> record;
        record.number(sequence).number(owner.device + 1).number(refuser).number(owner.site).number(size);
        record.number(totals.live);
        record
            .number(reading.pool_cached +
                    (totals.has_torch_cache ? totals.cached + totals.cached_earlier : 0))
            .number(totals.fragmented);
        record.number(room.free_bytes).number(room.total_bytes).number(reading.use.process.value_or(0));
        define_site(locked, owner.site);
        write_record(locked, format::Record::out_of_memory, record);
        flush_dump(locked);
    }
    // Autotuners and batch size searches run out of memory on purpose, again and again.
    if (std::has_single_bit(++failures)) request_graph();
}

}  // namespace stepleak::shim::cuda

constinit const stepleak::shim::Source stepleak::shim::cuda_source{
    .start = cuda::forget_all, .measure = cuda::refresh_device_gauges, .describe = cuda::write_device_usage};

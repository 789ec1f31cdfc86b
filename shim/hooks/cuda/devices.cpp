#include "hooks/cuda/devices.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "dump/dump.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit std::array<DeviceTotals, max_devices> devices{};
constinit std::atomic<std::uint64_t> used = 0;
constinit DeviceTotals host{};
constinit DriverTraffic traffic{};
constinit bool reported_full_table = false;

}  // namespace

void DeviceTotals::add_live(std::int64_t bytes) {
    live += bytes;
    recent_peak = std::max(recent_peak, live);
}

DeviceTotals& totals_of(const Locked&, int device) {
    if (device < 0 || device >= max_devices) return host;
    used.store(used_devices() | std::uint64_t{1} << device, std::memory_order_relaxed);
    return devices[static_cast<std::size_t>(device)];
}

std::uint64_t used_devices() { return used.load(std::memory_order_relaxed); }

DriverTraffic& driver_traffic(const Locked&) { return traffic; }

void report_full_table(const Locked& locked) {
    if (reported_full_table) return;
    reported_full_table = true;
    write_problem(locked, format::Severity::blind,
                  "there was no memory for the table of GPU allocations; raise the job's memory limit");
}

void forget_devices() {
    if (used.exchange(0) != 0) devices = {};
    host = {};
    traffic = {};
    reported_full_table = false;
}

}  // namespace stepleak::shim::cuda

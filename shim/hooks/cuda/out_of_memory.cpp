#include "hooks/cuda/out_of_memory.hpp"

#include <atomic>
#include <bit>

#include "dump/dump.hpp"
#include "hooks/cuda/cuda.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/gauges.hpp"
#include "hooks/cuda/handlers.hpp"
#include "policy/boundaries.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit std::atomic<std::uint64_t> failures = 0;

// PyTorch's cache empties itself and tries again. It reports the failures that remain.
bool is_retried(const Owner& owner) {
    if (owner.pool != built_in_pool("cuda_tensor")) return false;
    const Locked locked;
    return locked && totals_of(locked, owner.device).has_torch_cache;
}

}  // namespace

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
        const DeviceReading reading = last_reading(locked, owner.device);
        const std::uint32_t sequence = take_snapshot(locked, {Boundary::out_of_memory});
        const DeviceTotals& totals = totals_of(locked, owner.device);
        Scoped<Payload> record;
        record.number(sequence).number(owner.device + 1).number(refuser).number(owner.site).number(size);
        record.number(totals.live);
        record.number(totals.cached() + reading.pool_cached).number(totals.fragmented());
        record.number(room.free_bytes).number(room.total_bytes).number(reading.use.process.value_or(0));
        define_site(locked, owner.site);
        write_record(locked, format::Record::out_of_memory, record);
        flush_dump(locked);
    }
    // Autotuners and batch size searches run out of memory on purpose, again and again.
    if (std::has_single_bit(++failures)) request_graph();
}

}  // namespace stepleak::shim::cuda

// The memory that the driver has handed out: who owns each allocation, and each device's totals.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "base/ranges.hpp"
#include "ledger/ledger.hpp"
#include "sources/cuda/driver.hpp"

namespace stepleak::shim::cuda {

// In bytes, and guarded by the lock.
struct DeviceTotals {
    std::int64_t live = 0;         // In sites.
    std::int64_t elsewhere = 0;    // Of those, managed or imported: NVML does not give them to this process.
    std::int64_t pooled = 0;       // Of those, in the driver's pools.
    std::int64_t recent_peak = 0;  // Since the last usage record.

    bool has_torch_cache = false;
    std::int64_t torch_allocated = 0;  // By PyTorch's own count.
    std::int64_t undecided = 0;        // Given to PyTorch, and not yet known to be a segment or a tensor.
    std::int64_t segment_tensors = 0;
    std::int64_t other_blocks = 0;  // Of those, the blocks of other pools than PyTorch's.
    std::int64_t cached = 0;        // Free in segments, but for the private pools of graphs, which are live.
    std::int64_t fragmented = 0;    // Of those, in segments with a tensor.

    std::int64_t cached_earlier = 0;  // Free in the segments from before an attaching, which are not known.

    void add_live(std::int64_t bytes) {
        live += bytes;
        recent_peak = std::max(recent_peak, live);
    }
};

// The host, and any device past the last, get totals that no gauge reports.
DeviceTotals& totals_of(const Locked&, int device);

// One bit for each device that has totals.
std::uint64_t used_devices();

// For the whole process, and guarded by the lock.
struct DriverTraffic {
    std::uint64_t calls = 0;
    std::uint64_t acquired = 0;
};
inline constinit DriverTraffic driver_traffic;

// Who asked the driver for memory. The library on the stack decides the pool.
struct Owner {
    SiteId site;
    PoolKindId pool;  // cuda_tensor for PyTorch's allocators, nccl for NCCL, else cuda or pinned.
    int device;
    bool is_xla = false;  // Its allocator asked, and the arrays that it places there are counted one by one.
};

inline constexpr const char* xla_plugin = "xla_cuda_plugin";
inline constinit std::atomic<bool> sees_inside_xla = false;

// Of the calling thread's stack. The caller must not hold the lock.
Owner current_owner(const Inside&, int device);

enum class Kind : std::uint8_t { device, managed, pooled, array, imported, pinned };

enum class CountedAs : std::uint8_t {
    block,      // Of its site.
    undecided,  // PyTorch asked for it: it is a segment if a tensor is reported in it, and else a tensor.
    segment,
    nothing,  // It is part of what a pool of the driver's has reserved.
};

// One of the driver's live allocations, known by its address or handle. Virtual memory has its own table.
struct Allocation {
    std::size_t size;
    CUcontext context;  // Null if it outlives its context.
    Owner owner;
    Kind kind;
    CountedAs counted_as;
    std::uint32_t extra_opens;  // One import can be opened many times, and is closed as often.
};

// What a release took out of the table, in case the driver then refuses it.
struct Released {
    Address address;
    Allocation allocation;
};

// Takes the caller's stack and context.
void acquire(const Inside&, Address address, std::size_t size, Kind kind, int device);
void add_allocation(const Locked&, Address address, Allocation allocation);

Released release(Address address);
Released remove_allocation(const Locked&, Address address);
void restore_allocation(const Released& released);
void remove_allocations_of(const Locked&, CUcontext context);

// Makes the allocation that starts here a segment of PyTorch's cache. False if there is none.
bool adopt_allocation(const Locked&, Address address);

// Makes the memory under a block of some other pool a segment, and gives its device. Memory that is not plain
// device memory stays as it is, and gives host_device. Nothing if the driver has not handed it out.
std::optional<int> adopt_memory_around(const Locked&, Address address, std::size_t size);

// Counts a block in a device's segments as live. `sign` is 1 as it comes and -1 as it goes.
void occupy(const Locked&, int device, Address address, std::size_t size, std::int64_t sign);

// The same for bytes whose place in the segments is not known. They are negative as they go.
void take_from_cache(const Locked&, int device, std::int64_t bytes);

// Counts the undecided allocations as tensors.
void settle_allocations(const Locked&);

// virtual_memory.cpp: makes the mappings under a tensor segments of PyTorch's cache.
void adopt_mappings(const Locked&, Address start, std::size_t size);

// stream_ordered.cpp: what a device's pools and graphs have reserved. One thread at a time, without the lock.
std::int64_t reserved_by_pools(const Inside&, int device);

// captures.cpp: a graph and the executables made of it keep the private pool of its capture.
void share_private_pool(const Locked&, CUgraph graph, CUgraphExec executable);
void leave_private_pool(const Locked&, const void* keeper);
void end_captures_of(const Locked&, CUcontext context);

// pinned_space.cpp: at a step, writes who pins the cache's free space if there is much more of it.
void describe_pinned_space(const Locked&, std::uint32_t sequence, int device);

// usage.cpp: reads the slow figures at a device's first allocation, and now and then in a job without steps.
void poll_device_gauges(const Inside&);

// usage.cpp: what sites, segments and pools account for, and how far NVML's figure for the process has
// outgrown that since the last reading. Neither has an answer while another thread asks. Without the lock.
std::optional<std::int64_t> tracked_bytes(const Inside&, int device);
std::optional<std::int64_t> unexplained_since_reading(const Inside&, int device);

// usage.cpp: writes a snapshot, which is the live set, and the request. The caller must not hold the lock.
void record_out_of_memory(const Inside&, format::Refuser refuser, const Owner& owner, std::size_t size);

// A forked child can use nothing of its parent's CUDA state.
void forget_memory();
void forget_captures();
void forget_pinned_space();
void forget_virtual_memory();
void forget_stream_ordered_memory();
void forget_communicators();
void forget_back_end();

}  // namespace stepleak::shim::cuda

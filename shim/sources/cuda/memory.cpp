#include "sources/cuda/memory.hpp"

#include <array>
#include <atomic>

#include "base/fixed_text.hpp"
#include "ledger/ledger.hpp"
#include "sources/cuda/segments.hpp"
#include "stacks/modules.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit std::array<DeviceTotals, max_devices> devices{};
constinit std::atomic<std::uint64_t> used = 0;
constinit DeviceTotals host{};

// By the site that the stack has in the pool `cuda` or `pinned`.
// With cudaMallocAsync, every tensor comes this way.
constinit Map<Owner> known_owners;

// The first library that `is_wanted`, among the native frames inside the innermost Python frame.
template <typename Predicate>
std::string_view find_library(const Locked& locked, StackId stack, Predicate is_wanted) {
    while (stack != StackId::none) {
        const StackNode node = node_of(locked, stack);
        const Frame frame = frame_of(locked, node.frame);
        if (frame.kind != FrameKind::native) break;
        if (frame.a != 0) {
            const std::string_view name =
                last_piece(string_of(locked, module_of(locked, static_cast<ModuleId>(frame.a)).path), "/");
            if (is_wanted(name)) return name;
        }
        stack = node.outer;
    }
    return {};
}

bool passes_through(const Locked& locked, StackId stack, std::string_view library) {
    return !find_library(locked, stack, [&](std::string_view name) {
                return name.starts_with(library);
            }).empty();
}

// As opposed to a library that XLA calls, such as cuBLAS.
bool is_asked_by_xla(const Locked& locked, StackId stack) {
    return sees_inside_xla && find_library(locked, stack, [](std::string_view name) {
                                  return !name.starts_with("libcuda") && !name.starts_with("libcupti") &&
                                         !name.starts_with("libstepleak");
                              }).starts_with(xla_plugin);
}

Owner classify(const Locked& locked, const Owner& plain) {
    const StackId stack = sites(locked)[plain.site].stack;
    PoolKindId pool = plain.pool;
    // PyTorch comes first: a pool of its cache may get its segments from ncclMemAlloc.
    if (plain.device != host_device && passes_through(locked, stack, "libc10_cuda")) {
        pool = built_in_pool("cuda_tensor");
    } else if (passes_through(locked, stack, "libnccl")) {
        pool = built_in_pool("nccl");
    }
    if (pool == plain.pool)
        return {plain.site, pool, plain.device,
                plain.device != host_device && is_asked_by_xla(locked, stack)};
    return {sites(locked).site_of(stack, Pool(pool, plain.device)), pool, plain.device};
}

constinit Map<Allocation> allocations;
constinit Map<bool> undecided;
constinit bool torch_cache_seen = false;
constinit bool torch_cache_off = false;

// `sign` is 1 to count the allocation and -1 to take it off again.
void count(const Locked& locked, Address address, const Allocation& allocation, std::int64_t sign) {
    const std::int64_t bytes = sign * static_cast<std::int64_t>(allocation.size);
    DeviceTotals& totals = totals_of(locked, allocation.owner.device);
    switch (allocation.counted_as) {
        case CountedAs::block:
            if (sign > 0) add_block(locked, allocation.owner.site, address, allocation.size);
            if (sign < 0) remove_block(locked, allocation.owner.pool, address);
            totals.add_live(bytes);
            if (allocation.kind == Kind::managed || allocation.kind == Kind::imported)
                totals.elsewhere += bytes;
            if (allocation.kind == Kind::pooled) totals.pooled += bytes;
            break;
        case CountedAs::undecided:
            totals.undecided += bytes;
            if (sign > 0 && !undecided.set(address, true)) stop_for_lack_of_memory();
            if (sign < 0) undecided.erase(address);
            break;
        case CountedAs::segment:
            if (sign > 0) add_segment(locked, address, allocation.size, allocation.owner.device);
            if (sign < 0) remove_segment(locked, address);
            break;
        case CountedAs::nothing:
            break;
    }
}

bool make_segment(const Locked& locked, Address address) {
    Allocation* allocation = allocations.find(address);
    if (allocation == nullptr) return false;
    count(locked, address, *allocation, -1);
    allocation->counted_as = CountedAs::segment;
    count(locked, address, *allocation, 1);
    return true;
}

CountedAs how_to_count(const Locked& locked, const Owner& owner, Kind kind) {
    if (owner.is_xla && kind == Kind::device) return CountedAs::segment;
    if (owner.is_xla && kind == Kind::pooled) return CountedAs::nothing;
    if (owner.pool != built_in_pool("cuda_tensor") || kind == Kind::pooled || kind == Kind::imported) {
        return CountedAs::block;
    }
    // A cache reports the tensor in one segment before it asks for the next.
    if (!torch_cache_seen) settle_allocations(locked);
    return torch_cache_off ? CountedAs::block : CountedAs::undecided;
}

}  // namespace

DeviceTotals& totals_of(const Locked&, int device) {
    if (device < 0 || device >= max_devices) return host;
    used.store(used_devices() | std::uint64_t{1} << device, std::memory_order_relaxed);
    return devices[static_cast<std::size_t>(device)];
}

std::uint64_t used_devices() { return used.load(std::memory_order_relaxed); }

Owner current_owner(const Inside& inside, int device) {
    const PoolKindId pool = device == host_device ? built_in_pool("pinned") : built_in_pool("cuda");
    const Owner plain{current_site(inside, Pool(pool, device)), pool, device};
    const Locked locked;
    if (!locked || plain.site == SiteId::none) return plain;
    const auto key = static_cast<std::uint64_t>(plain.site);
    if (const Owner* known = known_owners.find(key)) return *known;
    const Owner owner = classify(locked, plain);
    static_cast<void>(known_owners.set(key, owner));
    return owner;
}

void acquire(const Inside& inside, Address address, std::size_t size, Kind kind, int device) {
    const Owner owner = current_owner(inside, device);
    CUcontext context = kind == Kind::pooled ? nullptr : current_context();
    const Locked locked;
    if (!locked || address == 0) return;
    ++driver_traffic.calls;
    if (kind == Kind::imported) {
        if (Allocation* open = allocations.find(address); open != nullptr && open->kind == kind) {
            ++open->extra_opens;
            return;
        }
        // What NCCL imports is a buffer of another rank, which counts it.
        if (owner.pool == built_in_pool("nccl")) size = 0;
    }
    driver_traffic.acquired += size;
    // The driver maps both kinds into the host's address space, where they were counted once already.
    if (device == host_device || kind == Kind::managed) hand_over_host_range(locked, address, size);
    add_allocation(locked, address, {size, context, owner, kind, how_to_count(locked, owner, kind), 0});
}

void add_allocation(const Locked& locked, Address address, Allocation allocation) {
    if (const Allocation* stale = allocations.find(address)) count(locked, address, *stale, -1);
    if (!allocations.set(address, allocation)) return stop_for_lack_of_memory();
    count(locked, address, allocation, 1);
}

Released release(Address address) {
    const Locked locked;
    if (!locked || address == 0) return {};
    ++driver_traffic.calls;
    if (Allocation* open = allocations.find(address); open != nullptr && open->extra_opens > 0) {
        --open->extra_opens;
        return {};
    }
    return remove_allocation(locked, address);
}

Released remove_allocation(const Locked& locked, Address address) {
    Released released{address, {}};
    if (!allocations.take(address, released.allocation)) return {};
    count(locked, address, released.allocation, -1);
    return released;
}

void restore_allocation(const Released& released) {
    if (released.address == 0) return;
    if (const Locked locked; locked) add_allocation(locked, released.address, released.allocation);
}

void remove_allocations_of(const Locked& locked, CUcontext context) {
    if (context == nullptr) return;
    Scoped<Vector<Address>> ended;
    allocations.for_each([&](Address address, const Allocation& allocation) {
        if (allocation.context == context && !ended.push_back(address)) stop_for_lack_of_memory();
    });
    for (const Address address : ended) remove_allocation(locked, address);
}

bool adopt_allocation(const Locked& locked, Address address) {
    torch_cache_seen = true;
    torch_cache_off = false;
    return make_segment(locked, address);
}

std::optional<int> adopt_memory_around(const Locked& locked, Address address, std::size_t size) {
    Address start = allocations.find(address) != nullptr ? address : 0;
    if (start == 0) {
        allocations.for_each([&](Address one, const Allocation& allocation) {
            if (allocation.kind != Kind::array && address - one < allocation.size) start = one;
        });
    }
    if (start == 0) {
        adopt_mappings(locked, address, size);
    } else if (allocations.find(start)->kind != Kind::device) {
        return host_device;
    } else {
        make_segment(locked, start);
    }
    const std::span segments = segments_under(locked, address, 1);
    return segments.empty() ? std::nullopt : std::optional(segments.front().device);
}

void occupy(const Locked& locked, int device, Address address, std::size_t size, std::int64_t sign) {
    occupy_segments(locked, address, size, sign);
    totals_of(locked, device).add_live(sign * static_cast<std::int64_t>(size));
}

void take_from_cache(const Locked& locked, int device, std::int64_t bytes) {
    DeviceTotals& totals = totals_of(locked, device);
    totals.cached -= bytes;
    totals.add_live(bytes);
}

void settle_allocations(const Locked& locked) {
    if (undecided.size() == 0) return;
    torch_cache_off = !torch_cache_seen;
    undecided.for_each([&](Address address, bool) {
        Allocation& allocation = *allocations.find(address);
        totals_of(locked, allocation.owner.device).undecided -= static_cast<std::int64_t>(allocation.size);
        allocation.counted_as = CountedAs::block;
        count(locked, address, allocation, 1);
    });
    undecided.release();
}

void forget_memory() {
    if (used.exchange(0) != 0) devices = {};
    host = {};
    driver_traffic = {};
    known_owners.release();
    allocations.release();
    undecided.release();
    torch_cache_seen = torch_cache_off = false;
}

}  // namespace stepleak::shim::cuda

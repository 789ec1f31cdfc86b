#include "hooks/cuda/allocations.hpp"

#include "base/map.hpp"
#include "base/vector.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/segments.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit Map<Allocation> allocations;
constinit Map<bool> undecided;
constinit bool torch_cache_seen = false;
constinit bool torch_cache_off = false;

void move_totals(const Locked& locked, const Allocation& allocation, std::int64_t sign) {
    const std::int64_t bytes = sign * static_cast<std::int64_t>(allocation.size);
    DeviceTotals& totals = totals_of(locked, allocation.owner.device);
    totals.add_live(bytes);
    if (allocation.kind == Kind::managed || allocation.kind == Kind::imported) totals.elsewhere += bytes;
    if (allocation.kind == Kind::pooled) totals.pooled += bytes;
}

// Enters the allocation where its standing says.
void enter(const Locked& locked, std::uintptr_t address, const Allocation& allocation) {
    switch (allocation.standing) {
        case Standing::counted:
            add_block(locked, allocation.owner.site, address, allocation.size);
            move_totals(locked, allocation, 1);
            break;
        case Standing::undecided:
            totals_of(locked, allocation.owner.device).undecided +=
                static_cast<std::int64_t>(allocation.size);
            if (!undecided.set(address, true)) report_full_table(locked);
            break;
        case Standing::segment:
            add_segment(locked, address, allocation.size, allocation.owner.device);
            break;
    }
}

void withdraw(const Locked& locked, std::uintptr_t address, const Allocation& allocation) {
    switch (allocation.standing) {
        case Standing::counted:
            remove_block(locked, allocation.owner.pool, address);
            move_totals(locked, allocation, -1);
            break;
        case Standing::undecided:
            totals_of(locked, allocation.owner.device).undecided -=
                static_cast<std::int64_t>(allocation.size);
            undecided.erase(address);
            break;
        case Standing::segment:
            remove_segment(locked, address);
            break;
    }
}

Standing first_standing(const Locked& locked, const Owner& owner, Kind kind) {
    if (owner.pool != built_in_pool("cuda_tensor") || kind == Kind::pooled || kind == Kind::imported) {
        return Standing::counted;
    }
    // A cache reports the tensor in one segment before it asks for the next.
    if (!torch_cache_seen) settle_allocations(locked);
    return torch_cache_off ? Standing::counted : Standing::undecided;
}

}  // namespace

void acquire(const Inside& inside, std::uintptr_t address, std::size_t size, Kind kind, int device) {
    const Owner owner = current_owner(inside, device);
    CUcontext context = kind == Kind::pooled ? nullptr : current_context();
    const Locked locked;
    if (!locked || address == 0) return;
    ++driver_traffic(locked).calls;
    if (kind == Kind::imported) {
        if (Allocation* open = allocations.find(address); open != nullptr && open->kind == kind) {
            ++open->extra_opens;
            return;
        }
        // What NCCL imports is a buffer of another rank, which counts it.
        if (owner.pool == built_in_pool("nccl")) size = 0;
    }
    driver_traffic(locked).acquired += size;
    // The driver maps both kinds into the host's address space, where they were counted once already.
    if (device == host_device || kind == Kind::managed) cede_host_range(locked, address, size);
    add_allocation(locked, address, {size, context, owner, kind, first_standing(locked, owner, kind), 0});
}

void add_allocation(const Locked& locked, std::uintptr_t address, Allocation allocation) {
    if (const Allocation* stale = allocations.find(address)) withdraw(locked, address, *stale);
    if (allocations.set(address, allocation)) {
        enter(locked, address, allocation);
    } else {
        report_full_table(locked);
    }
}

Released release(std::uintptr_t address) {
    const Locked locked;
    if (!locked || address == 0) return {};
    ++driver_traffic(locked).calls;
    if (Allocation* open = allocations.find(address); open != nullptr && open->extra_opens > 0) {
        --open->extra_opens;
        return {};
    }
    return remove_allocation(locked, address);
}

Released remove_allocation(const Locked& locked, std::uintptr_t address) {
    Released released{address, {}};
    if (!allocations.take(address, released.allocation)) return {};
    withdraw(locked, address, released.allocation);
    return released;
}

void restore_allocation(const Released& released) {
    if (released.address == 0) return;
    if (const Locked locked; locked) add_allocation(locked, released.address, released.allocation);
}

void remove_allocations_of(const Locked& locked, CUcontext context) {
    if (context == nullptr) return;
    Scoped<Vector<std::uintptr_t>> ended;
    allocations.for_each([&](std::uintptr_t address, const Allocation& allocation) {
        if (allocation.context == context && !ended.push_back(address)) report_full_table(locked);
    });
    for (const std::uintptr_t address : ended) remove_allocation(locked, address);
}

bool adopt_allocation(const Locked& locked, std::uintptr_t address) {
    torch_cache_seen = true;
    torch_cache_off = false;
    Allocation* allocation = allocations.find(address);
    if (allocation == nullptr) return false;
    withdraw(locked, address, *allocation);
    allocation->standing = Standing::segment;
    enter(locked, address, *allocation);
    return true;
}

void settle_allocations(const Locked& locked) {
    if (undecided.size() == 0) return;
    torch_cache_off = !torch_cache_seen;
    undecided.for_each([&](std::uintptr_t address, bool) {
        Allocation& allocation = *allocations.find(address);
        totals_of(locked, allocation.owner.device).undecided -= static_cast<std::int64_t>(allocation.size);
        allocation.standing = Standing::counted;
        enter(locked, address, allocation);
    });
    undecided.release();
}

void forget_allocations() {
    allocations.release();
    undecided.release();
    torch_cache_seen = torch_cache_off = false;
}

}  // namespace stepleak::shim::cuda

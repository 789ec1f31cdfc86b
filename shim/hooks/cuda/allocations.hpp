// The driver's live allocations, by address or handle. Virtual memory has its own table.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/guards.hpp"
#include "hooks/cuda/driver.hpp"
#include "hooks/cuda/owner.hpp"

namespace stepleak::shim::cuda {

enum class Kind : std::uint8_t { device, managed, pooled, array, imported, pinned };

enum class Standing : std::uint8_t {
    counted,    // It is a block of its site.
    undecided,  // PyTorch asked for it: it is a segment if a tensor is reported in it, and else a tensor.
    segment,
};

struct Allocation {
    std::size_t size;
    CUcontext context;  // Null if it outlives its context.
    Owner owner;
    Kind kind;
    Standing standing;
    std::uint32_t extra_opens;  // One import can be opened many times, and is closed as often.
};

// What a release took out of the table, in case the driver then refuses it.
struct Released {
    std::uintptr_t address;
    Allocation allocation;
};

// Takes the caller's stack and context.
void acquire(const Inside&, std::uintptr_t address, std::size_t size, Kind kind, int device);
void add_allocation(const Locked&, std::uintptr_t address, Allocation allocation);

Released release(std::uintptr_t address);
Released remove_allocation(const Locked&, std::uintptr_t address);
void restore_allocation(const Released& released);
void remove_allocations_of(const Locked&, CUcontext context);

// Makes the allocation that starts here a segment of PyTorch's cache. False if there is none.
bool adopt_allocation(const Locked&, std::uintptr_t address);

// Counts the undecided allocations as tensors.
void settle_allocations(const Locked&);

void forget_allocations();

}  // namespace stepleak::shim::cuda

// Which blocks lie in the pools of Python's small-object allocator, and how many are live.
#pragma once

#include <cstddef>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

// Larger requests go on to malloc. Python's debug hooks add a few words to each.
inline constexpr std::size_t largest_pooled_size = 512;
inline constexpr std::size_t surely_pooled_size = largest_pooled_size - 32;

// PyMemAllocatorEx
struct Allocator {
    void* context;
    void* (*allocate)(void* context, std::size_t size);
    void* (*allocate_zeroed)(void* context, std::size_t count, std::size_t size);
    void* (*reallocate)(void* context, void* block, std::size_t size);
    void (*release)(void* context, void* block);
};

// The values of PyMemAllocatorDomain. The raw domain, 0, is malloc itself.
enum PythonDomain : std::uint8_t { memory_domain = 1, object_domain = 2 };

bool has_python_pools();
bool lies_in_python_pool(void* block);
// Whether a block of this size has gone from there, as far as looking can tell. It needs the GIL.
bool is_free_in_python_pool(const Locked&, Address block, std::size_t size);

// The arenas from before an attaching are not known, so there each new block is counted as it passes. This
// gives an allocator that does so, and passes the calls on to `below`. Call it with the GIL.
Allocator counting_allocator(PythonDomain domain, const Allocator& below);

void start_python_pools();
void settle_python_pools(const Locked&, format::Boundary boundary);

}  // namespace stepleak::shim

// Allocators that report their own blocks: the built-in frameworks, and any that uses the public API.
//
// Each byte belongs to one pool. So the memory that a block lies in, its *arena*, leaves its own site, and
// what the blocks leave over of it is free space.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ledger/kinds.hpp"

namespace stepleak::shim {

// The same name gives the same pool. `none`, and a problem in the dump, if it cannot be a pool's name.
PoolKindId declare_public_pool(std::string_view name);
bool is_public_pool(PoolKindId kind);

// The address tells whether a block is on a device. Call the second before the block can be handed out again.
void note_pool_allocation(PoolKindId kind, Address address, std::size_t size);
void note_pool_release(PoolKindId kind, Address address);

// What is resident of the host's arenas, and in no block. Negative without an arena.
std::int64_t free_bytes_in_arenas(const Locked&);

// arrow.cpp: call it once pyarrow has loaded.
void watch_arrow_pool();

// cupy.cpp: call it with the GIL, and the types PooledMemory and MemoryPointer.
void watch_cupy_pools(Address memory_type, Address pointer_type);

// xla.cpp: call it once JAX has loaded its plug-in for CUDA, before it starts that. False if it cannot be
// done.
bool watch_xla_plugin();

}  // namespace stepleak::shim

// How blocks from malloc and from Python's pools enter and leave the ledger.
//
// A block is either traced, with a site, or untraced and only counted. Untraced heap blocks are counted
// by each thread, at the size that the allocator rounded them to, since free() can find out no other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/guards.hpp"
#include "ledger/blocks.hpp"
#include "ledger/callers.hpp"
#include "ledger/sites.hpp"

namespace stepleak::shim {

// From this size on, a block is traced whoever asks for it.
inline constexpr std::size_t large_block_size = std::size_t{16} << 10;

struct HostAllocation {
    std::uintptr_t address;
    std::size_t size;
    std::size_t rounded_size;
    PoolKindId kind;
    CallerId caller;  // 0 for a block that must be traced.
    bool pooled;
};

// False if the block stays untraced. `frame` is the hook's frame address.
bool trace_host_block(const Inside&, const HostAllocation& allocation, const void* frame);

// Keeps the hook's frame alive during the call, which the compiler could otherwise make a jump.
[[gnu::always_inline]] inline void* after_call(void* block) {
    __asm__ volatile("" : "+r"(block));
    return block;
}

// Removes the block if it is traced. With `pooled`, only if it also lies in one of Python's pools.
std::optional<Block> untrace_host_block(const Locked&, std::uintptr_t address, std::size_t rounded_size,
                                        bool pooled);

// Undoes that, after a realloc that failed.
void retrace_host_block(const Locked&, std::uintptr_t address, std::size_t rounded_size, const Block& block);

// For when frees of pooled blocks may have been missed.
void untrace_all_pooled_blocks(const Locked&);

// Bring the untraced sites up to date.
void settle_untraced_heap(const Locked&);
void settle_untraced_python(const Locked&, Counters in_all_pools);

// Moves with the untraced bytes as last settled, but not when a caller is muted or audited and its blocks
// only change sides. So a climb means that something untraced really grows.
std::int64_t level_of_muted_callers(const Locked&);

void reset_host_blocks();

constexpr std::size_t pool_block_size(std::size_t size) { return (size + 15) & ~std::size_t{15}; }

}  // namespace stepleak::shim

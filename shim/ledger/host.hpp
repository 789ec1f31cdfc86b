// How blocks from malloc and from Python's pools enter and leave the ledger.
//
// A block is either traced, with a site, or untraced and only counted. Untraced heap blocks are counted
// by each thread, at the size that the allocator rounded them to, since free() can find out no other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "ledger/callers.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

// A block that has a site.
struct Block {
    std::uint64_t size : 41;
    std::uint64_t caller : 17;      // 0 for a block that is traced whoever asks for it.
    std::uint64_t weight_bits : 4;  // It stands for 2^weight_bits blocks,
    std::uint64_t is_proxy : 1;     // and with this also for some that came while the hooks slept.
    std::uint64_t pooled : 1;       // It lies in one of Python's pools, so free() never sees it.
    SiteId site;
    std::uint32_t birth;
};

// Host blocks by address, with a filter in front that free() reads without the lock.
//
// The filter has one bit for each cell of addresses. Neighbouring addresses have neighbouring cells, so the
// bits take little of the job's cache. Most blocks die young, so they start in a small table with one
// slot for each hash, and move to the large table only when another block needs that slot.
class HostBlocks {
public:
    // Never false for a block that the calling thread may free.
    [[nodiscard]] bool may_have(Address address) const {
        const std::size_t cell = cell_of(address);
        return (filter_[cell / 64].get() >> cell % 64 & 1) != 0;
    }

    // For a block that is about to be added. It needs no lock.
    void prefetch(Address address) const {
        __builtin_prefetch(&filter_[cell_of(address) / 64], 1);
        __builtin_prefetch(&recent_[slot_of(address)], 1);
    }

    [[nodiscard]] Block* find(const Locked& /*locked*/, Address address) {
        Slot& slot = recent_[slot_of(address)];
        return slot.address == address ? &slot.block : older_.find(address);
    }

    // The place for a block: its site is `none` unless the address is still taken. Null without memory.
    Block* add(const Locked& locked, Address address) {
        Slot& slot = recent_[slot_of(address)];
        const bool is_shared = may_have(address);
        if (is_shared) [[unlikely]] {
            if (Block* taken = find(locked, address)) return taken;
            if (!share_cell(address)) return nullptr;
        }
        if (slot.address != 0 && !older_.set(slot.address, slot.block)) return nullptr;
        set_bit(address, true);
        ++size_;
        slot = {address, {}, is_shared ? sharings_ - 1 : sharings_};
        return &slot.block;
    }

    bool take(const Locked& /*locked*/, Address address, Block& block) {
        bool is_alone = sharers_.size() == 0;
        if (Slot& slot = recent_[slot_of(address)]; slot.address == address) {
            block = slot.block;
            slot.address = 0;
            is_alone |= slot.sharings == sharings_;
        } else if (!older_.take(address, block)) {
            return false;
        }
        --size_;
        if (is_alone || !leave_shared_cell(address)) set_bit(address, false);
        return true;
    }

    // Calls visit(address, block), which must not add or take blocks.
    template <typename Visit>
    void for_each(const Locked& /*locked*/, Visit visit) const {
        for (const Slot& slot : recent_) {
            if (slot.address != 0) visit(slot.address, slot.block);
        }
        older_.for_each(visit);
    }

    [[nodiscard]] std::size_t size(const Locked& /*locked*/) const { return size_; }

    // The pages are dropped rather than written, which would copy them in a forked child.
    void release();

private:
    static constexpr std::size_t cell_count = std::size_t{1} << 26;
    static constexpr int slot_bits = 14;

    struct alignas(32) Slot {
        Address address;
        Block block;
        std::uint64_t sharings;  // While it equals the table's count, the block has its cell to itself.
    };

    // Threads' arenas may look alike and lie a round distance apart, hence the second term.
    static std::size_t cell_of(Address address) {
        return ((address >> 4) + (address >> 30 << 16)) % cell_count;
    }

    // The blocks of one page have neighbouring slots, and so take none from each other.
    static std::size_t slot_of(Address address) {
        return ((address / small_page * golden_ratio >> (64 - slot_bits)) + address / 16) % (1U << slot_bits);
    }

    void set_bit(Address address, bool is_set) {
        const std::size_t cell = cell_of(address);
        const std::uint64_t bit = std::uint64_t{1} << cell % 64;
        const std::uint64_t word = filter_[cell / 64].get();
        filter_[cell / 64].set(is_set ? word | bit : word & ~bit);
    }

    bool share_cell(Address address);
    bool leave_shared_cell(Address address);

    alignas(small_page) std::array<Relaxed<std::uint64_t>, cell_count / 64> filter_{};
    std::array<Slot, std::size_t{1} << slot_bits> recent_{};
    Map<Block> older_;
    Map<std::uint32_t> sharers_;  // How many blocks a cell has beyond its first, by the cell's number from 1.
    std::uint64_t sharings_ = 0;
    std::size_t size_ = 0;
};

inline constinit HostBlocks host_blocks;

// From this size on, a block is traced whoever asks for it.
inline constexpr std::size_t large_block_size = std::size_t{16} << 10;

struct HostAllocation {
    Address address;
    std::size_t size;
    std::size_t rounded_size;
    PoolKindId kind;
    CallerId caller;  // 0 for a block that must be traced.
    bool pooled;
};

// If set, it is told of each block that gets a site. Guarded by the lock.
inline void (*on_traced_block)(const Locked&, const HostAllocation& allocation, SiteId site) = nullptr;

// False if the block stays untraced. `frame` is the hook's frame address.
bool trace_host_block(const Inside&, const HostAllocation& allocation, const void* frame);

// Keeps the hook's frame alive during the call, which the compiler could otherwise make a jump.
[[gnu::always_inline]] inline void* after_call(void* block) {
    __asm__ volatile("" : "+r"(block));
    return block;
}

// Removes the block if it is traced. With `pooled`, only if it also lies in one of Python's pools.
std::optional<Block> untrace_host_block(const Locked&, Address address, std::size_t rounded_size,
                                        bool pooled);

// Undoes that, after a realloc that failed.
void retrace_host_block(const Locked&, Address address, std::size_t rounded_size, const Block& block);

// For when frees of pooled blocks may have been missed.
void untrace_pooled_blocks(const Locked&, bool (*is_gone)(const Locked&, Address block, std::size_t size));

// Bring the untraced sites up to date.
void settle_untraced_heap(const Locked&);
void settle_untraced_python(const Locked&, Counters in_all_pools);

// The untraced bytes as last settled, plus those of muted callers that an audit has traced. An audit alone
// does not change this sum, so a rise means that something untraced really grows.
std::int64_t bytes_of_muted_callers(const Locked&);

// How many blocks this one stands for.
std::uint32_t weight_of(const Locked&, Address address, const Block& block);

// Small blocks that came while the hooks slept, as they count in a site and in their allocator's total.
struct UnseenBlocks {
    Counters counters;
    std::int64_t rounded_bytes = 0;
};

UnseenBlocks blocks_like(const Block& block, std::int64_t count);

// Moves them from the untraced site to this one, or back if the figures are negative.
void charge_unseen_blocks(const Locked&, SiteId site, bool pooled, const UnseenBlocks& blocks);

// `count` more blocks like a traced one will leave with it. The caller charges those that this gives.
[[nodiscard]] UnseenBlocks make_proxy(const Locked&, Address address, std::uint32_t count);

// The rounded bytes of all small blocks, traced or not. Empty unless they were counted for this snapshot.
std::optional<std::int64_t> bytes_of_small_blocks(const Locked&);

// The same at any time, with Python's pools as they were last counted.
std::int64_t estimate_small_blocks(const Locked&);

// The rounded bytes of the survivors from before some snapshot that have died since. Guarded by the lock.
struct Losses {
    std::uint32_t born_before = 0;
    std::int64_t bytes = 0;
    Map<std::int64_t> by_share;

    // A site of Python's has blocks in its pools, and larger ones on the heap.
    static std::uint64_t share_of(const Block& block) {
        return static_cast<std::uint64_t>(block.site) * 2 + block.pooled;
    }

    void restart(std::uint32_t birth) {
        born_before = birth;
        bytes = 0;
        by_share.release();
    }
};

inline constinit Losses losses;

void reset_host_blocks();

constexpr std::size_t pool_block_size(std::size_t size) { return (size + 15) & ~std::size_t{15}; }

}  // namespace stepleak::shim

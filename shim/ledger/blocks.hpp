// The table of blocks that have a site.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/guards.hpp"
#include "base/map.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

struct Block {
    std::uint64_t size : 42;
    std::uint64_t caller : 17;      // 0 for a block that is traced whoever asks for it.
    std::uint64_t weight_bits : 4;  // It stands for 2^weight_bits blocks.
    std::uint64_t pooled : 1;       // It lies in one of Python's pools, so free() never sees it.
    SiteId site;
    std::uint32_t birth;
};

// Host blocks by address, with a filter in front that free() reads without the lock.
//
// The filter has one bit for each cell of addresses, and behind it the count of that cell's blocks.
// Neighbouring addresses have neighbouring cells, so the bits take little of the job's cache. A count that
// reaches its maximum stays there.
class HostBlocks {
public:
    // Never false for a block that the calling thread may free.
    [[nodiscard]] bool may_have(std::uintptr_t address) const {
        const std::size_t cell = cell_of(address);
        return (filter_[cell / 64].load(std::memory_order_relaxed) >> cell % 64 & 1) != 0;
    }

    [[nodiscard]] const Block* find(const Locked& /*locked*/, std::uintptr_t address) const {
        return blocks_.find(address);
    }

    // The place for a block: its site is `none` unless the address is still taken. Null without memory.
    Block* add(const Locked& /*locked*/, std::uintptr_t address) {
        Block* block = blocks_.find_or_add(address);
        if (block != nullptr && block->site == SiteId::none) count(address, 1);
        return block;
    }

    bool take(const Locked& /*locked*/, std::uintptr_t address, Block& block) {
        if (!blocks_.take(address, block)) return false;
        count(address, -1);
        return true;
    }

    [[nodiscard]] const Map<Block>& all(const Locked& /*locked*/) const { return blocks_; }

    // The filter's pages are dropped rather than written, which would copy them in a forked child.
    void release();

private:
    static constexpr std::size_t cell_count = std::size_t{1} << 22;

    static std::size_t cell_of(std::uintptr_t address) {
        return ((address >> 4) + (address >> 26 << 12)) % cell_count;
    }

    void count(std::uintptr_t address, int change) {
        const std::size_t cell = cell_of(address);
        if (counts_[cell] == UINT8_MAX) return;
        counts_[cell] += change;
        const std::uint64_t bit = std::uint64_t{1} << cell % 64;
        const std::uint64_t word = filter_[cell / 64].load(std::memory_order_relaxed);
        filter_[cell / 64].store(counts_[cell] != 0 ? word | bit : word & ~bit, std::memory_order_relaxed);
    }

    alignas(page_size) std::array<std::atomic<std::uint64_t>, cell_count / 64> filter_{};
    std::array<std::uint8_t, cell_count> counts_{};
    Map<Block> blocks_;
};

inline constinit HostBlocks host_blocks;

}  // namespace stepleak::shim

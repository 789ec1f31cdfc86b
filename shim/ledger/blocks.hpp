// The table of blocks that have a site.
#pragma once

#include <array>
#include <cstdint>

#include "base/guards.hpp"
#include "base/map.hpp"
#include "base/relaxed.hpp"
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
// The filter has one bit for each cell of addresses. Neighbouring addresses have neighbouring cells, so the
// bits take little of the job's cache. Most blocks die young, so they start in a small nursery, and move
// to the large table only when another block needs their slot.
class HostBlocks {
public:
    // Never false for a block that the calling thread may free.
    [[nodiscard]] bool may_have(std::uintptr_t address) const {
        const std::size_t cell = cell_of(address);
        return (filter_[cell / 64].get() >> cell % 64 & 1) != 0;
    }

    // For a block that is about to be added. It needs no lock.
    void prefetch(std::uintptr_t address) const {
        __builtin_prefetch(&filter_[cell_of(address) / 64], 1);
        __builtin_prefetch(&nursery_[slot_of(address)], 1);
    }

    [[nodiscard]] Block* find(const Locked& /*locked*/, std::uintptr_t address) {
        Slot& slot = nursery_[slot_of(address)];
        return slot.address == address ? &slot.block : elders_.find(address);
    }

    // The place for a block: its site is `none` unless the address is still taken. Null without memory.
    Block* add(const Locked& locked, std::uintptr_t address) {
        Slot& slot = nursery_[slot_of(address)];
        const bool is_shared = may_have(address);
        if (is_shared) [[unlikely]] {
            if (Block* taken = find(locked, address)) return taken;
            if (!share_cell(address)) return nullptr;
        }
        if (slot.address != 0 && !elders_.set(slot.address, slot.block)) return nullptr;
        set_bit(address, true);
        ++size_;
        slot = {address, {}, is_shared ? sharings_ - 1 : sharings_};
        return &slot.block;
    }

    bool take(const Locked& /*locked*/, std::uintptr_t address, Block& block) {
        bool is_alone = sharers_.size() == 0;
        if (Slot& slot = nursery_[slot_of(address)]; slot.address == address) {
            block = slot.block;
            slot.address = 0;
            is_alone |= slot.sharings == sharings_;
        } else if (!elders_.take(address, block)) {
            return false;
        }
        --size_;
        if (is_alone || !leave_shared_cell(address)) set_bit(address, false);
        return true;
    }

    // Calls visit(address, block), which must not add or take blocks.
    template <typename Visit>
    void for_each(const Locked& /*locked*/, Visit visit) const {
        for (const Slot& slot : nursery_) {
            if (slot.address != 0) visit(slot.address, slot.block);
        }
        elders_.for_each(visit);
    }

    [[nodiscard]] std::size_t size(const Locked& /*locked*/) const { return size_; }

    // The pages are dropped rather than written, which would copy them in a forked child.
    void release();

private:
    static constexpr std::size_t cell_count = std::size_t{1} << 26;
    static constexpr int slot_bits = 12;

    struct alignas(32) Slot {
        std::uintptr_t address;
        Block block;
        std::uint64_t sharings;  // While it equals the table's count, the block has its cell to itself.
    };

    // Threads' arenas may look alike and lie a round distance apart, hence the second term.
    static std::size_t cell_of(std::uintptr_t address) {
        return ((address >> 4) + (address >> 30 << 16)) % cell_count;
    }

    static std::size_t slot_of(std::uintptr_t address) {
        return (address * golden_ratio) >> (64 - slot_bits);
    }

    void set_bit(std::uintptr_t address, bool is_set) {
        const std::size_t cell = cell_of(address);
        const std::uint64_t bit = std::uint64_t{1} << cell % 64;
        const std::uint64_t word = filter_[cell / 64].get();
        filter_[cell / 64].set(is_set ? word | bit : word & ~bit);
    }

    bool share_cell(std::uintptr_t address);
    bool leave_shared_cell(std::uintptr_t address);

    alignas(page_size) std::array<Relaxed<std::uint64_t>, cell_count / 64> filter_{};
    std::array<Slot, std::size_t{1} << slot_bits> nursery_{};
    Map<Block> elders_;
    Map<std::uint32_t> sharers_;  // How many blocks a cell has beyond its first, by the cell's number from 1.
    std::uint64_t sharings_ = 0;
    std::size_t size_ = 0;
};

inline constinit HostBlocks host_blocks;

}  // namespace stepleak::shim

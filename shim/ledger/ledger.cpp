#include "ledger/ledger.hpp"

#include <array>

#include "base/failure.hpp"
#include "ledger/host.hpp"
#include "ledger/mappings.hpp"
#include "ledger/site_cache.hpp"
#include "ledger/sites.hpp"

namespace stepleak::shim {
namespace {

constinit std::array<Map<Block>, max_kinds> blocks_by_kind;

struct Ceded {
    SiteId mapping;  // `none` for a heap block.
    std::size_t size;
};

constinit Map<Ceded> ceded_ranges;

void resize_host_block(const Locked& locked, std::uintptr_t address, Block block, std::size_t size) {
    block.size = size;
    retrace_host_block(locked, address, size, block);
}

Map<Block>& blocks_of(PoolKindId kind) { return blocks_by_kind[static_cast<std::size_t>(kind)]; }

LiveBlock describe(const Locked& locked, std::uintptr_t address, const Block& block) {
    const Contents contents = pool_kinds[sites(locked).pool_of(block.site).kind].contents;
    return {address, block.size, block.site, contents, block.birth, 1U << block.weight_bits};
}

}  // namespace

void charge(const Locked& locked, SiteId site, std::int64_t bytes, std::int64_t blocks) {
    if (site != SiteId::none) sites(locked).charge(site, {bytes, blocks});
}

void add_block(const Locked& locked, SiteId site, std::uintptr_t address, std::size_t size) {
    if (site == SiteId::none || address == 0) return;
    const PoolKindId kind = sites(locked).pool_of(site).kind;
    remove_block(locked, kind, address);
    Block block{};
    block.size = size;
    block.site = site;
    block.birth = sites(locked).snapshots() + 1;
    if (!blocks_of(kind).set(address, block)) stop_for_lack_of_memory();
    charge(locked, site, static_cast<std::int64_t>(size), 1);
}

std::optional<LiveBlock> remove_block(const Locked& locked, PoolKindId kind, std::uintptr_t address) {
    Block block{};
    if (address == 0 || !blocks_of(kind).take(address, block)) return std::nullopt;
    charge(locked, block.site, -static_cast<std::int64_t>(block.size), -1);
    return describe(locked, address, block);
}

std::optional<LiveBlock> find_host_block(const Locked& locked, std::uintptr_t address) {
    const Block* block =
        address != 0 && host_blocks.may_have(address) ? host_blocks.find(locked, address) : nullptr;
    return block != nullptr ? std::optional(describe(locked, address, *block)) : std::nullopt;
}

void for_each_block(const Locked& locked, void (*visit)(const LiveBlock&, void* context), void* context) {
    const auto pass_on = [&](std::uintptr_t address, const Block& block) {
        visit(describe(locked, address, block), context);
    };
    host_blocks.for_each(locked, pass_on);
    for (const Map<Block>& blocks : blocks_by_kind) blocks.for_each(pass_on);
}

void cede_host_range(const Locked& locked, std::uintptr_t address, std::size_t size) {
    Ceded ceded{remove_mappings(locked, address, size), size};
    if (const Block* found = host_blocks.find(locked, address); found != nullptr && found->size <= size) {
        // It stays in the table with no bytes, so that its free() is not taken for an untraced block's.
        ceded = {SiteId::none, found->size};
        resize_host_block(locked, address, *found, 0);
    }
    if (!ceded_ranges.set(address, ceded)) stop_for_lack_of_memory();
}

void reclaim_host_range(const Locked& locked, std::uintptr_t address) {
    Ceded ceded{};
    if (address == 0 || !ceded_ranges.take(address, ceded)) return;
    if (ceded.mapping != SiteId::none) {
        if (is_readable(address)) add_mapping(locked, ceded.mapping, address, ceded.size);
    } else if (const Block* found = host_blocks.find(locked, address); found != nullptr && found->size == 0) {
        resize_host_block(locked, address, *found, ceded.size);
    }
}

void reset_ledger(const Locked& locked) {
    for (Map<Block>& blocks : blocks_by_kind) blocks.release();
    ceded_ranges.release();
    reset_host_blocks();
    reset_mappings();
    site_cache.release();
    sites(locked).release();
}

}  // namespace stepleak::shim

#include "ledger/ledger.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/containers.hpp"
#include "ledger/arrays.hpp"
#include "ledger/current_site.hpp"
#include "ledger/host.hpp"
#include "ledger/tensor_peaks.hpp"

namespace stepleak::shim {
namespace {

constinit std::array<Map<Block>, max_kinds> blocks_by_kind;

struct HandedOver {
    SiteId mapping;  // `none` for a heap block.
    std::size_t size;
};

constinit Map<HandedOver> handed_over_ranges;

void resize_host_block(const Locked& locked, Address address, Block block, std::size_t size) {
    block.size = size;
    retrace_host_block(locked, address, size, block);
}

Map<Block>& blocks_of(PoolKindId kind) { return blocks_by_kind[static_cast<std::size_t>(kind)]; }

LiveBlock describe(const Locked& locked, Address address, const Block& block) {
    const Contents contents = pool_kinds[sites(locked).pool_of(block.site).kind].contents;
    return {address, block.size, block.site, contents, block.birth, weight_of(locked, address, block)};
}

// Disjoint, and sorted from the highest down: the kernel hands out addresses in that order, so most new
// ones go at the end.
constinit Vector<Mapping> mappings;

std::size_t first_that_starts_below(Address address) {
    return std::partition_point(mappings.begin(), mappings.end(),
                                [address](const Mapping& mapping) { return mapping.start >= address; }) -
           mappings.begin();
}

void charge_mapping(const Locked& locked, const Mapping& mapping, std::int64_t sign) {
    if (mapping.is_arena) return;
    charge(locked, mapping.site,
           sign * static_cast<std::int64_t>(mapping.is_lazy ? mapping.touched : mapping.end - mapping.start),
           sign);
}

void replace(const Locked& locked, std::size_t first, std::size_t last, std::span<const Mapping> added) {
    for (std::size_t i = first; i < last; ++i) charge_mapping(locked, mappings[i], -1);
    for (const Mapping& mapping : added) charge_mapping(locked, mapping, 1);
    if (!mappings.replace(first, last, added)) stop_for_lack_of_memory();
}

// A reservation may be committed a page at a time, so neighbours with one site are joined.
void put(const Locked& locked, Mapping mapping) {
    remove_mappings(locked, mapping.start, mapping.end - mapping.start);
    std::size_t first = first_that_starts_below(mapping.start);
    std::size_t last = first;
    const auto can_join = [&mapping](const Mapping& other) {
        return mapping.was_reserved && other.was_reserved && other.site == mapping.site && !other.is_arena;
    };
    if (first > 0 && mappings[first - 1].start == mapping.end && can_join(mappings[first - 1]))
        mapping.end = mappings[--first].end;
    if (last < mappings.size() && mappings[last].end == mapping.start && can_join(mappings[last]))
        mapping.start = mappings[last++].start;
    replace(locked, first, last, std::array{mapping});
}

Mapping part_of(Mapping mapping, Address start, Address end) {
    mapping.start = start;
    mapping.end = end;
    if (mapping.is_lazy) mapping.touched = end - start - bytes_not_resident(start, end - start);
    return mapping;
}

// The highest part of the range that is reserved, or that was and is committed. It is empty if there is none.
Mapping last_part(Address start, Address end, bool reserved) {
    for (std::size_t i = first_that_starts_below(end); i < mappings.size() && mappings[i].end > start; ++i) {
        const Mapping& mapping = mappings[i];
        if (mapping.was_reserved && (mapping.site == SiteId::none) == reserved)
            return {std::max(mapping.start, start), std::min(mapping.end, end), mapping.site, true};
    }
    return {};
}

// To ask about terabytes takes seconds, so what is used beyond the start of such a mapping stays unexplained.
std::size_t touched_in(Address start, std::size_t size) {
    const std::size_t surveyed = std::min(size, std::size_t{64} << 30);
    return surveyed - bytes_not_resident(start, surveyed);
}

// With all that is known by the address of a code object.
void forget_blocks() {
    for (Map<Block>& blocks : blocks_by_kind) blocks.release();
    handed_over_ranges.release();
    reset_host_blocks();
    mappings.release();
    tensor_peaks.release();
    site_cache.release();
    reset_python_frames();
}

}  // namespace

SiteId SiteTable::add(std::uint64_t key, StackId stack, Pool pool) {
    const SiteId id = site_of(stack, pool);
    if (id == SiteId::none || by_key_.set(key, id)) return id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

SiteId SiteTable::site_of(StackId stack, Pool pool) {
    SiteId* id = by_stack_.find_or_add(key_of(static_cast<std::uint64_t>(stack) << 32, pool));
    if (id != nullptr && *id == SiteId::none) {
        const Site site{{}, {}, {}, 0, stack, id_of(pool), false, false, 0};
        if (site.pool != PoolId::none && sites_.push_back(site)) *id = static_cast<SiteId>(sites_.size());
    }
    if (id != nullptr && *id != SiteId::none) return *id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

Counters SiteTable::at_peak(SiteId id) const {
    const Site& site = (*this)[id];
    return site.peak_serial == (*this)[site.pool].peak_serial ? site.at_peak : site.live;
}

void SiteTable::end_snapshot(std::size_t count) {
    for (const SiteId id : changed().first(count)) {
        Site& site = (*this)[id];
        site.changed = false;
        site.written = site.live;
    }
    (void)changed_.replace(0, count, {});  // Shrinking cannot fail.
    ++snapshots_;
}

void SiteTable::empty() {
    for (Site& site : sites_) site = {{}, {}, {}, 0, site.stack, site.pool, false, false, 0};
    for (PoolTotal& total : totals_) total = {{}, total.pool};
    domain_peak_ = 0;
    host_ = {};
    device_bytes_by_kind_ = {};
    by_key_.release();
    changed_.release();
    snapshots_ = 0;
}

void SiteTable::release() {
    sites_.release();
    by_stack_.release();
    totals_.release();
    empty();
}

PoolId SiteTable::id_of(Pool pool) {
    const std::size_t index = std::ranges::find(totals_, pool, &PoolTotal::pool) - totals_.begin();
    return index < totals_.size() || totals_.push_back({{}, pool}) ? static_cast<PoolId>(index + 1)
                                                                   : PoolId::none;
}

void SiteTable::mark_changed(SiteId id) {
    (*this)[id].changed = true;
    if (!changed_.push_back(id)) stop_for_lack_of_memory();
}

void charge(const Locked& locked, SiteId site, std::int64_t bytes, std::int64_t blocks) {
    if (site != SiteId::none) sites(locked).charge(site, {bytes, blocks});
}

void add_block(const Locked& locked, SiteId site, Address address, std::size_t size) {
    if (site == SiteId::none || address == 0) return;
    const PoolKindId kind = sites(locked).pool_of(site).kind;
    remove_block(locked, kind, address);
    Block block{};
    block.size = size;
    block.site = site;
    block.birth = sites(locked).snapshots() + 1;
    if (!blocks_of(kind).set(address, block)) stop_for_lack_of_memory();
    charge(locked, site, static_cast<std::int64_t>(size), 1);
    if (pool_kinds[kind].contents == Contents::arrays) note_array(locked, site, size);
}

std::optional<LiveBlock> remove_block(const Locked& locked, PoolKindId kind, Address address) {
    Block block{};
    if (address == 0 || !blocks_of(kind).take(address, block)) return std::nullopt;
    charge(locked, block.site, -static_cast<std::int64_t>(block.size), -1);
    return describe(locked, address, block);
}

std::optional<LiveBlock> find_host_block(const Locked& locked, Address address) {
    const Block* block =
        address != 0 && host_blocks.may_have(address) ? host_blocks.find(locked, address) : nullptr;
    return block != nullptr ? std::optional(describe(locked, address, *block)) : std::nullopt;
}

void for_each_block(const Locked& locked, void (*visit)(const LiveBlock&, void* context), void* context) {
    const auto pass_on = [&](Address address, const Block& block) {
        visit(describe(locked, address, block), context);
    };
    host_blocks.for_each(locked, pass_on);
    for (const Map<Block>& blocks : blocks_by_kind) blocks.for_each(pass_on);
}

void hand_over_host_range(const Locked& locked, Address address, std::size_t size) {
    HandedOver range{remove_mappings(locked, address, size), size};
    if (const Block* found = host_blocks.find(locked, address); found != nullptr && found->size <= size) {
        // It stays in the table with no bytes, so that its free() is not taken for an untraced block's.
        range = {SiteId::none, found->size};
        resize_host_block(locked, address, *found, 0);
    }
    if (!handed_over_ranges.set(address, range)) stop_for_lack_of_memory();
}

void take_back_host_range(const Locked& locked, Address address) {
    HandedOver range{};
    if (address == 0 || !handed_over_ranges.take(address, range)) return;
    if (range.mapping != SiteId::none) {
        if (is_readable(address)) add_mapping(locked, range.mapping, address, range.size);
    } else if (const Block* found = host_blocks.find(locked, address); found != nullptr && found->size == 0) {
        resize_host_block(locked, address, *found, range.size);
    }
}

void empty_ledger(const Locked& locked) {
    forget_blocks();
    sites(locked).empty();
}

void reset_ledger(const Locked& locked) {
    forget_blocks();
    sites(locked).release();
    reset_rule_cache();
    reset_modules();
    reset_stack_table();
}

void add_mapping(const Locked& locked, SiteId site, Address start, std::size_t size) {
    put(locked, {start, start + size, site, site == SiteId::none});
}

void add_lazy_mapping(const Locked& locked, SiteId site, Address start, std::size_t size) {
    put(locked, {start, start + size, site, false, true, touched_in(start, size)});
}

void measure_lazy_mappings(const Locked& locked) {
    for (Mapping& mapping : mappings) {
        if (!mapping.is_lazy) continue;
        const std::size_t before =
            std::exchange(mapping.touched, touched_in(mapping.start, mapping.end - mapping.start));
        if (!mapping.is_arena)
            charge(locked, mapping.site, static_cast<std::int64_t>(mapping.touched - before), 0);
    }
}

std::span<const Mapping> all_mappings(const Locked& /*locked*/) { return {mappings.data(), mappings.size()}; }

const Mapping* find_mapping(const Locked& /*locked*/, Address address) {
    const std::size_t index = first_that_starts_below(address + 1);
    return index < mappings.size() && mappings[index].end > address ? &mappings[index] : nullptr;
}

bool make_mapping_an_arena(const Locked& locked, Address address) {
    if (find_mapping(locked, address) == nullptr) return false;
    Mapping& mapping = mappings[first_that_starts_below(address + 1)];
    if (mapping.is_arena) return true;
    if (mapping.site == SiteId::none ||
        sites(locked).pool_of(mapping.site).resource() != format::ResourceKind::host_memory)
        return false;
    charge_mapping(locked, mapping, -1);
    mapping.is_arena = mapping.is_lazy = true;
    return true;
}

bool has_reservation(const Locked& /*locked*/, Address start, std::size_t size) {
    const Mapping part = last_part(start, start + size, true);
    return part.start < part.end;
}

void commit_mappings(const Locked& locked, SiteId site, Address start, std::size_t size) {
    for (Mapping part = last_part(start, start + size, site != SiteId::none); part.start < part.end;
         part = last_part(start, part.start, site != SiteId::none)) {
        put(locked, {part.start, part.end, site, true});
    }
}

SiteId remove_mappings(const Locked& locked, Address start, std::size_t size) {
    const Address end = start + size;
    const std::size_t first = first_that_starts_below(end);
    std::size_t last = first;
    while (last < mappings.size() && mappings[last].end > start) ++last;
    if (first == last || size == 0) return SiteId::none;

    const Mapping highest = mappings[first];
    const Mapping lowest = mappings[last - 1];
    std::array<Mapping, 2> remnants{};
    std::size_t count = 0;
    if (highest.end > end) remnants[count++] = part_of(highest, end, highest.end);
    if (lowest.start < start) remnants[count++] = part_of(lowest, lowest.start, start);
    replace(locked, first, last, {remnants.data(), count});
    return lowest.site;
}

}  // namespace stepleak::shim

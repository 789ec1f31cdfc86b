#include "sources/pools.hpp"

#include <algorithm>
#include <array>

#include "base/budget.hpp"
#include "base/fixed_text.hpp"
#include "base/ranges.hpp"
#include "ledger/host.hpp"
#include "recorder/polling.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t longest_name = 32;
constexpr std::size_t max_public_pools = 32;
constexpr std::size_t max_block_size = std::size_t{1} << 42;
static_assert(format::built_in_pools.size() + max_public_pools < max_kinds);

// An allocator that passes each request on to malloc may add a header, or round the size up.
constexpr std::array<std::size_t, 5> header_sizes = {0, 8, 16, 32, 64};
constexpr std::size_t max_rounding = 2;

struct Words {
    Text<longest_name + 1> name;
    Text<longest_name + 24> memory;
    Text<longest_name + 24> blocks;
};

struct Range {
    Address start;
    std::size_t size;
};

// Where a block on the host lies: in an arena, in a heap block of its own, or in nothing that is known.
struct Placed {
    Address own_heap_block;
    bool is_in_arena;
};

constexpr TimeBudget fresh_budget{50 * millisecond, 1000};

// All guarded by the lock.
constinit std::array<Words, max_public_pools> words{};
constinit std::size_t public_pools = 0;
constinit Ranges<Range> heap_arenas;
constinit Map<Placed> places;
constinit std::int64_t bytes_in_arenas = 0;
constinit TimeBudget search_budget = fresh_budget;

std::uint64_t key_of(PoolKindId kind, Address address) {
    return address | static_cast<std::uint64_t>(kind) << 56;
}

bool is_name(std::string_view name) {
    return !name.empty() && name.size() <= longest_name && std::ranges::all_of(name, [](char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '_';
    });
}

// An arena stays in the table of heap blocks with no bytes, until it is freed.
bool is_live(const Locked& locked, const Range& arena) {
    const Block* block = host_blocks.find(locked, arena.start);
    return block != nullptr && block->size == 0;
}

bool lies_in_arena(const Locked& locked, Address address) {
    const std::span known = heap_arenas.overlapping(address, 1);
    if (!known.empty() && is_live(locked, known.front())) return true;
    heap_arenas.erase(known);
    return make_mapping_an_arena(locked, address);
}

Address own_heap_block(const Locked& locked, Address address, std::size_t size) {
    for (const std::size_t header : header_sizes) {
        const Block* block = address > header ? host_blocks.find(locked, address - header) : nullptr;
        if (block != nullptr && block->size >= header + size && block->size <= header + max_rounding * size)
            return address - header;
    }
    return 0;
}

bool adopt_heap_arena(const Locked& locked, Address address) {
    Range arena{};
    host_blocks.for_each(locked, [&](Address start, const Block& block) {
        if (address - start < block.size && block.pooled == 0) arena = {start, block.size};
    });
    if (arena.size < large_block_size) return false;
    heap_arenas.erase(heap_arenas.overlapping(arena.start, arena.size));
    if (!heap_arenas.insert(arena)) return false;
    hand_over_host_range(locked, arena.start, arena.size);
    return true;
}

// Its device, or nothing for pinned or managed memory, which stays in its own pool.
std::optional<int> find_place(const Locked& locked, Address address, std::size_t size, Placed& place) {
    if (const std::span segments = cuda::segments_under(locked, address, 1); !segments.empty())
        return segments.front().device;
    place.is_in_arena = lies_in_arena(locked, address);
    if (!place.is_in_arena) place.own_heap_block = own_heap_block(locked, address, size);
    if (place.is_in_arena || place.own_heap_block != 0) return host_device;

    if (const std::optional<int> device = cuda::adopt_memory_around(locked, address, size))
        return *device != host_device ? device : std::nullopt;
    search_budget.run_if(false, [&] { place.is_in_arena = adopt_heap_arena(locked, address); });
    return host_device;
}

void occupy(const Locked& locked, int device, Address address, std::size_t size, std::int64_t sign) {
    cuda::occupy(locked, device, address, size, sign);
    cuda::totals_of(locked, device).other_blocks += sign * static_cast<std::int64_t>(size);
}

void release(const Locked& locked, PoolKindId kind, Address address) {
    const std::optional<LiveBlock> block = remove_block(locked, kind, address);
    if (!block) return;
    if (const Pool pool = sites(locked).pool_of(block->site); pool.is_on_device())
        return occupy(locked, pool.device, address, block->size, -1);
    Placed place{};
    if (!places.take(key_of(kind, address), place)) return;
    if (place.is_in_arena) bytes_in_arenas -= static_cast<std::int64_t>(block->size);
    take_back_host_range(locked, place.own_heap_block);
}

void forget_arenas() {
    heap_arenas.release();
    places.release();
    bytes_in_arenas = 0;
    search_budget = fresh_budget;
}

}  // namespace

PoolKindId declare_public_pool(std::string_view name) {
    const Inside inside;
    if (!inside) return PoolKindId::none;
    if (const Locked locked; locked) {
        if (pool_kinds.find(name) == PoolKindId::none && is_name(name) && public_pools < max_public_pools) {
            Words& own = words[public_pools++];
            pool_kinds.declare(locked, {(own.name << name).view(), Contents::buffers,
                                        (own.memory << "memory of the pool " << name).view(),
                                        (own.blocks << "Blocks of the pool " << name).view()});
        }
        if (is_public_pool(pool_kinds.find(name))) return pool_kinds.find(name);
    }
    report_problem(format::Severity::blind,
                   "a pool's blocks are not recorded, since stepleak_pool() refused its name; use up to 32 "
                   "lowercase letters, digits and underscores, no built-in domain, and at most 32 pools");
    return PoolKindId::none;
}

bool is_public_pool(PoolKindId kind) {
    return static_cast<std::size_t>(kind) > format::built_in_pools.size() &&
           static_cast<std::size_t>(kind) < max_kinds && !pool_kinds[kind].name.empty();
}

void note_pool_allocation(PoolKindId kind, Address address, std::size_t size) {
    const Inside inside;
    if (!inside || address == 0 || address >= highest_user_address || size == 0 || size >= max_block_size)
        return;
    Placed place{};
    std::optional<int> device;
    if (const Locked locked; locked) {
        release(locked, kind, address);
        device = find_place(locked, address, size, place);
    }
    // A pool may have taken its memory from the driver before the attaching.
    if (is_attached && device == host_device && !place.is_in_arena && place.own_heap_block == 0 &&
        kind != built_in_pool("arrow") && kind != built_in_pool("cpu_tensor"))
        device = cuda::device_at(address).value_or(host_device);
    if (!device) return;
    const SiteId site = current_site(inside, Pool(kind, *device));
    if (const Locked locked; locked && site != SiteId::none) {
        add_block(locked, site, address, size);
        if (*device != host_device) {
            occupy(locked, *device, address, size, 1);
        } else if (places.set(key_of(kind, address), place)) {
            if (place.is_in_arena) bytes_in_arenas += static_cast<std::int64_t>(size);
            if (const Block* own = host_blocks.find(locked, place.own_heap_block);
                place.own_heap_block != 0 && own)
                hand_over_host_range(locked, place.own_heap_block, own->size);
        }
    }
    if (*device != host_device) cuda::poll_device_gauges(inside);
    poll_clock(inside);
}

void note_pool_release(PoolKindId kind, Address address) {
    const Inside inside;
    if (!inside) return;
    if (const Locked locked; locked) release(locked, kind, address);
}

std::int64_t free_bytes_in_arenas(const Locked& locked) {
    std::size_t resident = 0;
    for (const Mapping& mapping : all_mappings(locked)) resident += mapping.is_arena ? mapping.touched : 0;
    for (const Range& arena : heap_arenas.overlapping(0, SIZE_MAX))
        resident += is_live(locked, arena) ? arena.size - bytes_not_resident(arena.start, arena.size) : 0;
    if (resident == 0 && places.size() == 0) return -1;
    return std::max<std::int64_t>(static_cast<std::int64_t>(resident) - bytes_in_arenas, 0);
}

constinit const Source pool_source{.start = forget_arenas};

}  // namespace stepleak::shim

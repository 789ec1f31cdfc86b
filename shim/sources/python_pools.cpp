#include "sources/python_pools.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "base/options.hpp"
#include "cpython/interpreter.hpp"
#include "ledger/host.hpp"
#include "ledger/new_blocks.hpp"
#include "objects/lost_references.hpp"
#include "recorder/polling.hpp"
#include "recorder/sleep.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t arena_size = std::size_t{1} << 20;
constexpr std::size_t pool_size = std::size_t{16} << 10;
constexpr std::size_t size_class_count = 32;

struct ArenaAllocator {
    void* context;
    void* (*allocate)(void* context, std::size_t size);
    void (*release)(void* context, void* start, std::size_t size);
};

struct Arena {
    Address start;
    std::uint64_t pools_with_room;  // A bit for each, as of the last count. Only those can have gained since.
};
static_assert(arena_size / pool_size == 64);

// However large the heap, a late leak shows within a sixteenth of the run.
constexpr Pacing fresh_pacing({30 * millisecond, 1000}, 16);

constexpr std::size_t arenas_of_surge = 2;  // Since the last count.

constinit Pacing pacing = fresh_pacing;
constinit std::size_t arenas_at_count = 0;
constinit std::int64_t bytes_in_pools_with_room = 0;  // At that count.
constinit ArenaAllocator original_arenas{};
constinit Vector<Arena> arenas;  // Sorted. An arena leaves before it is unmapped.
constinit std::atomic<bool> has_pools{false};
constinit bool changing_list = false;
constinit bool awaits_first_step = false;

void replace_arena(Address start, bool add) {
    const Locked locked;
    if (!locked) return;
    const std::size_t place = std::ranges::lower_bound(arenas, start, {}, &Arena::start) - arenas.begin();
    const bool present = place < arenas.size() && arenas[place].start == start;
    const Arena arena{start, UINT64_MAX};
    changing_list = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!arenas.replace(place, place + static_cast<int>(present), {&arena, add ? 1U : 0U}))
        stop_for_lack_of_memory();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    changing_list = false;
}

// Otherwise the end of the step counts the pools.
bool is_surge() {
    const Locked locked;
    if (locked) ask_for_full_snapshot(locked);
    return locked && arenas.size() >= arenas_at_count + arenas_of_surge;
}

// The interpreter takes its frame stacks from here too. The guard keeps both out of the mmap pool.
void* allocate_arena(void* context, std::size_t size) {
    const Inside inside;
    // A job that allocates nothing but objects then has no other hook.
    if (inside && hooks_are_out && size == arena_size) {
        if (is_surge()) wake_at_surge(inside, arenas_of_surge * arena_size);
        poll_clock(inside);
    }
    void* start = original_arenas.allocate(context, size);
    if (start != nullptr && size == arena_size) {
        has_pools = true;
        replace_arena(address_of(start), true);
    }
    return start;
}

void release_arena(void* context, void* start, std::size_t size) {
    const Inside inside;
    if (size == arena_size) replace_arena(address_of(start), false);
    original_arenas.release(context, start, size);
}

std::int64_t block_size_in(Address pool) {
    return static_cast<std::int64_t>(load<std::uint32_t>(pool + offset::pool_size_class) % size_class_count +
                                     1) *
           16;
}

Counters live_in_pool(Address pool) {
    const std::int64_t blocks = load<std::uint32_t>(pool + offset::pool_block_count);
    return {blocks * block_size_in(pool), blocks};
}

// `pools` has a bit for each that is wanted.
template <typename Visit>
void for_each_pool(const Arena& arena, std::uint64_t pools, Visit visit) {
    const Address first = (arena.start + pool_size - 1) & ~(pool_size - 1);
    if (first != arena.start) pools &= UINT64_MAX >> 1;
    for (; pools != 0; pools &= pools - 1) {
        const int index = std::countr_zero(pools);
        const Address pool = first + index * pool_size;
        const Counters live = live_in_pool(pool);
        // Otherwise this is a frame stack of an arena's size.
        if (live.bytes <= std::int64_t{pool_size}) visit(index, pool, live);
    }
}

// The headers of the pools give the live total, so the allocation hooks need not count. It touches one cache
// line for each 16 KiB. Without the GIL the result is a little off, but reading is safe.
Counters count_pools() {
    Counters all;
    bytes_in_pools_with_room = 0;
    for (Arena& arena : arenas) {
        arena.pools_with_room = 0;
        for_each_pool(arena, UINT64_MAX, [&](int index, Address pool, Counters live) {
            all.bytes += live.bytes;
            all.blocks += live.blocks;
            if (live.blocks != 0 && load<Address>(pool + offset::pool_free_list) == 0) return;
            arena.pools_with_room |= std::uint64_t{1} << index;
            bytes_in_pools_with_room += live.bytes;
        });
    }
    return all;
}

std::int64_t gain_since_count(const Locked& /*locked*/) {
    std::int64_t bytes = 0;
    for (const Arena& arena : arenas)
        for_each_pool(arena, arena.pools_with_room,
                      [&](int, Address, Counters live) { bytes += live.bytes; });
    return bytes - bytes_in_pools_with_room;
}

// These four serve a process that was attached to. The GIL guards them.
constinit std::array<Allocator, 3> below_counting{};
constinit std::size_t most_pooled_bytes = 0;
constinit Relaxed<std::int64_t> new_bytes{};
constinit Relaxed<std::int64_t> new_block_count{};

bool is_header_of_pool(Address pool) {
    return load<std::uint32_t>(pool + offset::pool_last_place) + block_size_in(pool) ==
           std::int64_t{pool_size};
}

bool has_header_of_pool(void* block) {
    const Address pool = python_pool_of(address_of(block));
    return is_readable(pool) && is_header_of_pool(pool);
}

bool lies_in_arena(const Locked& /*locked*/, Address block) {
    const Arena* after = std::ranges::upper_bound(arenas, block, {}, &Arena::start);
    return after != arenas.begin() && block - after[-1].start < arena_size;
}

void count(void* block, int sign) {
    const Address address = address_of(block);
    if (block == nullptr || !(sign > 0 ? new_pooled_blocks.add(address) : new_pooled_blocks.take(address)))
        return;
    new_bytes.add(sign * block_size_in(python_pool_of(address)));
    new_block_count.add(sign);
}

void* count_if_pooled(void* block, std::size_t size) {
    if (size != 0 && size <= most_pooled_bytes) count(block, 1);
    return block;
}

// A block from malloc stays there when it shrinks.
template <PythonDomain domain>
void* reallocate_and_count(void* context, void* old, std::size_t size) {
    const bool was_counted = old != nullptr && new_pooled_blocks.has(address_of(old));
    count(old, -1);
    void* block = below_counting[domain].reallocate(context, old, size);
    if (block == nullptr && was_counted) count(old, 1);
    if (block == nullptr || size > most_pooled_bytes) return block;
    return old == nullptr || was_counted || has_header_of_pool(block) ? count_if_pooled(block, size) : block;
}

template <PythonDomain domain>
Allocator counting_in_front_of(const Allocator& below) {
    below_counting[domain] = below;
    return {below.context,
            [](void* context, std::size_t size) {
                return count_if_pooled(below_counting[domain].allocate(context, size), size);
            },
            [](void* context, std::size_t items, std::size_t size) {
                return count_if_pooled(below_counting[domain].allocate_zeroed(context, items, size),
                                       items * size);
            },
            reallocate_and_count<domain>,
            [](void* context, void* block) {
                count(block, -1);
                below_counting[domain].release(context, block);
            }};
}

std::size_t find_most_pooled_bytes(const Allocator& allocator) {
    for (std::size_t size = largest_pooled_size; size >= surely_pooled_size; size -= word_size) {
        void* block = allocator.allocate(allocator.context, size);
        const bool is_pooled = block != nullptr && has_header_of_pool(block);
        allocator.release(allocator.context, block);
        if (is_pooled) return size;
    }
    return 0;
}

void settle_now(const Locked& locked) {
    const Counters live = is_attached ? Counters{new_bytes.get(), new_block_count.get()} : count_pools();
    arenas_at_count = arenas.size();
    settle_untraced_python(locked, live);
    set_gauge(format::Gauge::python_slack_bytes,
              std::max<std::int64_t>(static_cast<std::int64_t>(arenas.size() * arena_size) - live.bytes, 0));
}

}  // namespace

bool has_python_pools() { return has_pools.load(std::memory_order_acquire); }

bool lies_in_python_pool(void* block) {
    if (is_attached) return new_pooled_blocks.has(address_of(block));
    const Locked locked;
    return locked && lies_in_arena(locked, address_of(block));
}

// A debug allocator's guard lies between the start of a place and its block.
bool is_free_in_python_pool(const Locked& locked, Address block, std::size_t wanted) {
    const Address pool = python_pool_of(block);
    if (!(is_attached ? is_readable(pool) : lies_in_arena(locked, block)) || !is_header_of_pool(pool) ||
        live_in_pool(pool).blocks == 0)
        return true;
    const auto size = static_cast<std::size_t>(block_size_in(pool));
    if (size - pool_block_size(wanted) > largest_pooled_size - surely_pooled_size) return true;
    auto place = load<Address>(pool + offset::pool_free_list);
    for (std::size_t left = pool_size / size; left > 0 && python_pool_of(place) == pool; --left) {
        if (block - place < size) return true;
        place = load<Address>(place);
    }
    return block - pool >= load<std::uint32_t>(pool + offset::pool_next_place);
}

Allocator counting_allocator(PythonDomain domain, const Allocator& below) {
    most_pooled_bytes = find_most_pooled_bytes(below);
    has_pools = most_pooled_bytes != 0;
    return domain == memory_domain ? counting_in_front_of<memory_domain>(below)
                                   : counting_in_front_of<object_domain>(below);
}

void forget_new_python_blocks(const Locked& /*locked*/) {
    arenas.release();
    new_pooled_blocks.clear();
    new_bytes.set(0);
    new_block_count.set(0);
}

// A forked child keeps its arenas, unless another thread was changing the list.
void start_python_pools() {
    if (std::exchange(changing_list, false)) arenas.release();
    pacing = fresh_pacing;
}

void settle_python_pools(const Locked& locked, Boundary boundary) {
    if (!has_python_pools()) return;
    set_gauge(format::Gauge::python_slack_bytes, -1);  // An earlier count does not describe this snapshot.
    // Even growth must not pass for a surge. A count takes less time than filling an arena, in any but a huge
    // heap.
    const bool has_new_arena = hooks_are_out && arenas.size() > arenas_at_count && arenas.size() < 4096;
    // What a trial's set-up leaves would pass for growth in its steps if it were counted later.
    const bool is_first_step = boundary == Boundary::step && std::exchange(awaits_first_step, false);
    awaits_first_step |= boundary == Boundary::construction || boundary == Boundary::explicit_trial;
    const bool is_needed = is_first_step || (boundary == Boundary::step && sleep_needs_total(locked));
    if (!is_routine(boundary) || options.exact || has_new_arena || is_needed) return settle_now(locked);
    pacing.run_if_due(boundary == Boundary::step, [&locked] { settle_now(locked); });
}

Address python_pool_of(Address pooled_block) { return pooled_block & ~(pool_size - 1); }

std::int64_t free_bytes_in_pool(Address pool) {
    return is_readable(pool) ? std::int64_t{pool_size} - live_in_pool(pool).bytes : 0;
}

void watch_python_arenas() {
    graph::lies_in_python_arena = lies_in_arena;
    gain_of_python_pools = gain_since_count;
    py.PyObject_GetArenaAllocator(&original_arenas);
    ArenaAllocator wrapper{original_arenas.context, allocate_arena, release_arena};
    py.PyObject_SetArenaAllocator(&wrapper);
}

}  // namespace stepleak::shim

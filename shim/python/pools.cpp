#include "python/pools.hpp"

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "base/symbols.hpp"
#include "base/vector.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t arena_size = std::size_t{1} << 20;
constexpr std::size_t pool_size = std::size_t{16} << 10;
constexpr std::size_t pool_block_count_offset = 0;
constexpr std::size_t pool_size_class_offset = 36;
constexpr std::size_t size_class_count = 32;

struct ArenaAllocator {
    void* context;
    void* (*allocate)(void* context, std::size_t size);
    void (*release)(void* context, void* start, std::size_t size);
};

constinit ArenaAllocator original{};
constinit Vector<std::uintptr_t> arenas;  // Sorted. An arena leaves before it is unmapped.
constinit std::atomic<bool> saw_arena{false};
constinit bool changing_list = false;

void replace_arena(std::uintptr_t start, bool add) {
    const Locked locked;
    if (!locked) return;
    const std::size_t place = std::lower_bound(arenas.begin(), arenas.end(), start) - arenas.begin();
    const bool present = place < arenas.size() && arenas[place] == start;
    changing_list = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!arenas.replace(place, place + static_cast<int>(present), {&start, add ? 1U : 0U}))
        stop_for_lack_of_memory();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    changing_list = false;
}

// The interpreter takes its frame stacks from here too. Being inside keeps both out of the mmap domain.
void* allocate_arena(void* context, std::size_t size) {
    const Inside inside;
    void* start = original.allocate(context, size);
    if (start != nullptr && size == arena_size) {
        saw_arena = true;
        replace_arena(address_of(start), true);
    }
    return start;
}

void release_arena(void* context, void* start, std::size_t size) {
    const Inside inside;
    if (size == arena_size) replace_arena(address_of(start), false);
    original.release(context, start, size);
}

}  // namespace

void watch_python_arenas() {
    using Access = void (*)(ArenaAllocator*);
    const auto get = reinterpret_cast<Access>(find_global_symbol("PyObject_GetArenaAllocator"));
    const auto set = reinterpret_cast<Access>(find_global_symbol("PyObject_SetArenaAllocator"));
    if (get == nullptr || set == nullptr) return;
    get(&original);
    ArenaAllocator wrapper{original.context, allocate_arena, release_arena};
    set(&wrapper);
}

bool has_python_arenas() { return saw_arena.load(std::memory_order_relaxed); }

bool is_in_python_arena(const Locked& /*locked*/, std::uintptr_t address) {
    const std::uintptr_t* after = std::upper_bound(arenas.begin(), arenas.end(), address);
    return after != arenas.begin() && address - after[-1] < arena_size;
}

PoolCensus count_python_pools(const Locked& /*locked*/) {
    PoolCensus census;
    for (const std::uintptr_t arena : arenas) {
        const std::uintptr_t first_pool = (arena + pool_size - 1) & ~(pool_size - 1);
        for (std::uintptr_t pool = first_pool; pool + pool_size <= arena + arena_size; pool += pool_size) {
            const std::int64_t blocks = load<std::uint32_t>(pool + pool_block_count_offset);
            const std::int64_t size_class =
                load<std::uint32_t>(pool + pool_size_class_offset) % size_class_count;
            const std::int64_t bytes = blocks * (size_class + 1) * 16;
            if (bytes > std::int64_t{pool_size}) continue;  // A frame stack of an arena's size.
            census.live.bytes += bytes;
            census.live.blocks += blocks;
        }
    }
    census.slack_bytes = static_cast<std::int64_t>(arenas.size() * arena_size) - census.live.bytes;
    return census;
}

void drop_python_arenas_if_torn() {
    if (changing_list) arenas.release();
    changing_list = false;
}

}  // namespace stepleak::shim

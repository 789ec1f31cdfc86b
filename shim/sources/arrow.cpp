// Arrow's default memory pool. Its allocator is linked into libarrow, and its functions are not exported, so
// the pool gets a copy of its virtual table with three entries replaced.
#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "sources/pools.hpp"

namespace stepleak::shim {
namespace {

constexpr PoolKindId pool = built_in_pool("arrow");

// arrow::MemoryPool from Arrow 11 on. Its table follows the offset to the object's top and the type_info, and
// starts with two destructors.
constexpr std::size_t table_start = 2;
constexpr std::size_t allocate_at = table_start + 2;
constexpr std::size_t reallocate_at = table_start + 3;
constexpr std::size_t free_at = table_start + 4;

// Like arrow::Status, it is returned in memory, whose address each processor passes in its own way.
struct Status {
    Address error;  // Null on success.

    Status(const Status& other) : error(other.error) {}  // NOLINT(*-use-equals-default): that is the cause
};

// Each entry passes on six words, and reads through none of them unchecked. So a release with other arguments
// would be recorded wrongly, and would still run.
using Entry = Address (*)(Address, Address, Address, Address, Address, Address);
using EntryWithStatus = Status (*)(Address, Address, Address, Address, Address, Address);

constinit std::array<Address, 32> own_table{};
constinit std::array<Address, free_at + 1> originals{};

// The place of a result is a variable of the caller's, or else a member of some object.
Address result_in(Address place) {
    constexpr Address nearby = 16 << 10;
    Address value = 0;
    if (place - address_of(&value) < nearby) return load<Address>(place);
    return copy_checked(&value, place, sizeof value) ? value : 0;
}

Status allocate(Address self, Address size, Address alignment, Address place, Address fifth, Address sixth) {
    const auto original = reinterpret_cast<EntryWithStatus>(originals[allocate_at]);
    Status status = original(self, size, alignment, place, fifth, sixth);
    if (status.error == 0) note_pool_allocation(pool, result_in(place), size);
    return status;
}

Status reallocate(Address self, Address old_size, Address size, Address alignment, Address place,
                  Address sixth) {
    const auto original = reinterpret_cast<EntryWithStatus>(originals[reallocate_at]);
    note_pool_release(pool, result_in(place));
    Status status = original(self, old_size, size, alignment, place, sixth);
    note_pool_allocation(pool, result_in(place), status.error == 0 ? size : old_size);
    return status;
}

Address release(Address self, Address block, Address size, Address alignment, Address fifth, Address sixth) {
    note_pool_release(pool, block);
    return reinterpret_cast<Entry>(originals[free_at])(self, block, size, alignment, fifth, sixth);
}

}  // namespace

void watch_arrow_pool() {
    const auto default_pool = reinterpret_cast<Address* (*)()>(
        find_interposed_symbol("libarrow.so", "_ZN5arrow19default_memory_poolEv"));
    if (default_pool == nullptr || originals[free_at] != 0) return;
    Address* object = default_pool();
    if (!copy_checked(own_table.data(), *object - table_start * word_size, sizeof own_table)) return;
    const auto replace = [](std::size_t index, auto* hook) {
        originals[index] = std::exchange(own_table[index], reinterpret_cast<Address>(hook));
    };
    replace(allocate_at, allocate);
    replace(reallocate_at, reallocate);
    replace(free_at, release);
    std::atomic_ref(*object).store(address_of(&own_table[table_start]));
}

}  // namespace stepleak::shim

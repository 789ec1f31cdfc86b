// The arenas of Python's small-object allocator. Reading their pools' headers gives the live total, so
// the allocation hooks need not count.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "ledger/sites.hpp"

namespace stepleak::shim {

// Wraps the arena allocator. Call it before the interpreter starts.
void watch_python_arenas();

bool has_python_arenas();
bool is_in_python_arena(const Locked&, std::uintptr_t address);

struct PoolCensus {
    Counters live;
    std::int64_t slack_bytes = 0;
};

// Touches one cache line for each 16 KiB. Without the GIL the result is a little blurred, but safe.
PoolCensus count_python_pools(const Locked&);

// A forked child keeps its arenas, unless another thread was changing the list.
void drop_python_arenas_if_torn();

}  // namespace stepleak::shim

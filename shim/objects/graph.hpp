// Records who refers to what in a Python process.
#pragma once

#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::graph {

// Writes the object graph that belongs to a snapshot. It runs none of the job's Python code and no
// collection, allocates no object and leaves every reference count as it was.
//
// The caller holds the GIL and not the lock.
void take_graph(const Inside&, std::uint32_t snapshot_sequence);

}  // namespace stepleak::shim::graph

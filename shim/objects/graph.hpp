// Records who refers to what in a Python process.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "base/system.hpp"

namespace stepleak::shim::graph {

// Writes the object graph that belongs to a snapshot. It runs none of the job's Python code and no
// collection, allocates no object and leaves every reference count as it was.
//
// The caller holds the GIL and not the lock.
void take_graph(const Inside&, std::uint32_t snapshot_sequence);

// The same for a *sketch*: only the arrays that the user's variables lead to within a few tens of thousands
// of objects. It takes milliseconds, however large the job is.
void take_sketch(const Inside&, std::uint32_t snapshot_sequence);

class Memory;

// The data of a PyTorch tensor's storage. Empty if it has none, or if its layout is not recognised.
AddressRange storage_of(Memory& memory, Address tensor);
AddressRange data_of_storage(Memory& memory, Address storage_impl);

}  // namespace stepleak::shim::graph

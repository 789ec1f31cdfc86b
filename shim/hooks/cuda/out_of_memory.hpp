#pragma once

#include <cstddef>

#include "base/guards.hpp"
#include "hooks/cuda/owner.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim::cuda {

// Writes a snapshot, which is the live set, and the request. The caller must not hold the lock.
void record_out_of_memory(const Inside&, format::Refuser refuser, const Owner& owner, std::size_t size);

}  // namespace stepleak::shim::cuda

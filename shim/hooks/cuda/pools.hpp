// The driver's stream-ordered pools, which keep memory beyond their live blocks.
#pragma once

#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

// What the pools and CUDA graphs of a device have reserved. One thread at a time, without the lock.
std::int64_t reserved_by_pools(const Inside&, int device);

void forget_pools();

}  // namespace stepleak::shim::cuda

// Decides the pool of memory from the driver, by the library that asks for it.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim::cuda {

struct Owner {
    SiteId site;
    PoolKindId pool;  // cuda_tensor for PyTorch's allocators, nccl for NCCL, else cuda or pinned.
    int device;
};

// Of the calling thread's stack. The caller must not hold the lock.
Owner current_owner(const Inside&, int device);

void forget_owners();

}  // namespace stepleak::shim::cuda

// Physical memory from cuMemCreate. It lives until its last handle is released and its last mapping is gone.
// Reserved addresses are not memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

// Makes the mappings under a tensor segments of PyTorch's cache.
void adopt_mappings(const Locked&, std::uintptr_t start, std::size_t size);

void forget_virtual_memory();

}  // namespace stepleak::shim::cuda

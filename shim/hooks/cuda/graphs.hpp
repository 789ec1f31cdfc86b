// Memory nodes of CUDA graphs. A node is only a plan: its memory is live from a launch until it is freed.
#pragma once

#include <cstddef>

#include "base/guards.hpp"
#include "hooks/cuda/driver.hpp"

namespace stepleak::shim::cuda {

void plan_allocation(const Inside&, CUgraph graph, CUdeviceptr address, std::size_t size, int device);
void plan_free(CUgraph graph, CUdeviceptr address);

// True once any graph has had a memory node.
bool has_graph_memory();

void forget_graphs();

}  // namespace stepleak::shim::cuda

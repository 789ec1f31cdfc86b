// The pools and step kinds that stepleak brings along. The shim declares those that a job uses in its dump.
// The analyzer goes by the dump, and needs these lists only for format 1, which declares nothing, and to
// know the names that a user may write for a job that does not use them.
#pragma once

#include <array>

#include "stepleak/format.hpp"

namespace stepleak::format {

// Format 1 numbers its domains by the first eight rows, so add new ones at the end.
inline constexpr std::array built_in_pools = {
    PoolKind{"heap", Contents::heap_blocks, "heap memory", "Heap blocks"},
    PoolKind{"mmap", Contents::mappings, "mapped memory", "Mappings"},
    PoolKind{"python", Contents::objects, "Python objects", "Python objects"},
    PoolKind{"cpu_tensor", Contents::arrays, "CPU tensors", "CPU tensors"},
    PoolKind{"cuda_tensor", Contents::arrays, "CUDA tensors", "CUDA tensors"},
    PoolKind{"cuda", Contents::buffers, "CUDA memory", "CUDA allocations"},
    PoolKind{"pinned", Contents::buffers, "pinned memory", "Pinned buffers"},
    PoolKind{"nccl", Contents::communication, "NCCL memory", "NCCL buffers"},
    PoolKind{"cuda_graph", Contents::buffers, "CUDA graphs' pools", "Private pools of CUDA graphs"},
    PoolKind{"cuda_driver", Contents::buffers, "the CUDA driver's memory", "CUDA modules and graphs"},
    PoolKind{"shared_file", Contents::buffers, "files in shared memory", "Files in /dev/shm"},
    PoolKind{"descriptor", Contents::items, "descriptors", "Open files"},
    PoolKind{"thread", Contents::items, "threads", "Threads"},
    PoolKind{"child", Contents::items, "child processes", "Child processes"},
    PoolKind{"arrow", Contents::buffers, "Arrow's buffers", "Arrow's buffers"},
    PoolKind{"tensorflow", Contents::buffers, "TensorFlow's tensors", "TensorFlow's tensors"},
    PoolKind{"ray", Contents::mappings, "Ray's object store", "Objects in Ray's store"},
    PoolKind{"jax", Contents::arrays, "JAX's arrays", "JAX's arrays"},
    PoolKind{"cupy", Contents::arrays, "CuPy's arrays", "CuPy's arrays"},
};

// Format 1 numbers its steps by the first four rows, so add new ones at the end.
inline constexpr std::array built_in_step_kinds = {
    StepKind{"explicit", StepRole::declared, 400, "calls of stepleak_step()"},
    StepKind{"update", StepRole::loop, 300, "optimizer updates"},
    StepKind{"forward", StepRole::call, 200, "forward calls"},
    StepKind{"batch", StepRole::worker, 100, "batches"},
    StepKind{"evaluation", StepRole::phase, 50, "forward calls"},
    StepKind{"compiled", StepRole::call, 250, "calls of a compiled function"},
    StepKind{"request", StepRole::call, 150, "requests"},
    StepKind{"cell", StepRole::call, 120, "reruns of a cell"},
};

}  // namespace stepleak::format

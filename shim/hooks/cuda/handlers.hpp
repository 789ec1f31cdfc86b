// The accounting of each hooked call, whichever back end saw it. A handler takes the arguments of its call.
#pragma once

#include <array>
#include <cstddef>

#include "base/guards.hpp"
#include "hooks/cuda/allocations.hpp"
#include "hooks/cuda/driver.hpp"

namespace stepleak::shim::cuda {

struct Call {
    const Inside& inside;
    int result;       // 0 before the call.
    bool per_thread;  // Stream 0 means the thread's own stream.
    void* function;   // The real one, in a lookup.
    Released& released;

    [[nodiscard]] bool succeeded() const { return result == 0; }

    // Also records an out-of-memory error.
    [[nodiscard]] bool acquired(std::size_t size, int device) const;
};

// lookup.cpp
void on_get_proc_address(const Call&, const char* name, void** function, int version, cuuint64_t flags);
void on_get_proc_address_v2(const Call&, const char* name, void** function, int version, cuuint64_t flags,
                            CUdriverProcAddressQueryResult*);

// linear_memory.cpp
void on_alloc(const Call&, CUdeviceptr* address, std::size_t size);
void on_alloc_pitch(const Call&, CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                    std::size_t height, unsigned);
void on_alloc_managed(const Call&, CUdeviceptr* address, std::size_t size, unsigned);
void on_free(const Call&, CUdeviceptr address);
void on_alloc_host(const Call&, void** address, std::size_t size);
void on_host_alloc(const Call&, void** address, std::size_t size, unsigned);
void on_host_register(const Call&, void* address, std::size_t size, unsigned);
void on_free_host(const Call&, void* address);
void on_host_unregister(const Call&, void* address);
void on_ipc_open(const Call&, CUdeviceptr* address, CUipcMemHandle, unsigned);
void on_map_external(const Call&, CUdeviceptr* address, CUexternalMemory,
                     const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer);

// pools.cpp
void on_alloc_async(const Call&, CUdeviceptr* address, std::size_t size, CUstream stream);
void on_alloc_from_pool(const Call&, CUdeviceptr* address, std::size_t size, CUmemoryPool, CUstream stream);
void on_free_async(const Call&, CUdeviceptr address, CUstream stream);
void on_pool_destroy(const Call&, CUmemoryPool pool);
void on_pool_import(const Call&, CUdeviceptr* address, CUmemoryPool, CUmemPoolPtrExportData*);

// virtual_memory.cpp
using PhysicalHandle = CUmemGenericAllocationHandle;
void on_create_physical(const Call&, PhysicalHandle* handle, std::size_t size,
                        const CUmemAllocationProp* properties, unsigned long long);
void on_import_physical(const Call&, PhysicalHandle* handle, void*, CUmemAllocationHandleType);
void on_retain_physical(const Call&, PhysicalHandle* handle, void*);
void on_release_physical(const Call&, PhysicalHandle handle);
void on_map(const Call&, CUdeviceptr address, std::size_t size, std::size_t offset, PhysicalHandle handle,
            unsigned long long);
void on_unmap(const Call&, CUdeviceptr address, std::size_t size);

// arrays.cpp
void on_array_create(const Call&, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape);
void on_array_3d_create(const Call&, CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape);
void on_mipmap_create(const Call&, CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels);
void on_array_destroy(const Call&, CUarray array);
void on_mipmap_destroy(const Call&, CUmipmappedArray array);

// graphs.cpp
void on_add_alloc_node(const Call&, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                       CUDA_MEM_ALLOC_NODE_PARAMS* node);
void on_add_free_node(const Call&, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                      CUdeviceptr address);
void on_add_node(const Call&, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                 CUgraphNodeParams* node);
void on_add_node_v2(const Call&, CUgraphNode*, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                    std::size_t, CUgraphNodeParams* node);
void on_instantiate_with_log(const Call&, CUgraphExec* executable, CUgraph graph, CUgraphNode*, char*,
                             std::size_t);
void on_instantiate_with_flags(const Call&, CUgraphExec* executable, CUgraph graph, unsigned long long);
void on_instantiate_with_params(const Call&, CUgraphExec* executable, CUgraph graph,
                                CUDA_GRAPH_INSTANTIATE_PARAMS*);
void on_graph_launch(const Call&, CUgraphExec executable, CUstream);
void on_graph_destroy(const Call&, CUgraph graph);
void on_graph_exec_destroy(const Call&, CUgraphExec executable);

// contexts.cpp
void on_context_destroy(const Call&, CUcontext context);
void on_primary_retain(const Call&, CUcontext* context, CUdevice device);
void on_primary_release(const Call&, CUdevice device);
void on_primary_reset(const Call&, CUdevice device);

// nccl.cpp. The types are spelled out, because no one version of nccl.h has all the rows.
using Communicator = void*;
using UniqueId = std::array<char, 128>;
void on_comm_init_rank(const Call&, Communicator* made, int ranks, UniqueId, int);
void on_comm_init_rank_config(const Call&, Communicator* made, int ranks, UniqueId, int, void*);
void on_comm_init_rank_scalable(const Call&, Communicator* made, int ranks, int, int, UniqueId*, void*);
void on_comm_init_all(const Call&, Communicator* made, int count, const int*);
void on_comm_split(const Call&, Communicator, int colour, int, Communicator* made, void*);
void on_comm_shrink(const Call&, Communicator, int*, int, Communicator* made, void*, int);
void on_comm_grow(const Call&, Communicator, int ranks, const UniqueId*, int, Communicator* made, void*);
void on_comm_end(const Call&, Communicator communicator);

}  // namespace stepleak::shim::cuda

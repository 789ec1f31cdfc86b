// The driver's stream-ordered pools, which keep memory beyond their live blocks, and the memory nodes of CUDA
// graphs. A node is only a plan: its memory is live from a launch until it is freed.
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/containers.hpp"
#include "base/system.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"

namespace stepleak::shim::cuda {
namespace {

// What a launch of a graph leaves allocated or frees.
// Memory that a graph both allocates and frees only shows in its pool.
struct Effect {
    const void* graph;  // Or an executable graph, which has its own copy.
    CUdeviceptr address;
    std::size_t size;  // 0 for a free.
    Owner owner;
};

constinit Vector<Effect> effects;
constinit std::atomic<bool> any_memory_node = false;

void add_effect(const Locked& /*locked*/, const Effect& effect) {
    ++driver_traffic.calls;
    any_memory_node = true;
    if (!effects.push_back(effect)) stop_for_lack_of_memory();
}

void forget_graph(const void* graph) {
    const Locked locked;
    if (!locked) return;
    leave_private_pool(locked, graph);
    release_driver_memory(locked, graph);
    effects.erase_if([&](const Effect& effect) { return effect.graph == graph; });
}

void plan_allocation(const Inside& inside, CUgraph graph, CUdeviceptr address, std::size_t size, int device) {
    if (address == 0 || size == 0) return;
    const Owner owner = current_owner(inside, device);
    if (const Locked locked; locked) {
        driver_traffic.acquired += size;
        add_effect(locked, {graph, address, size, owner});
    }
}

void plan_free(CUgraph graph, CUdeviceptr address) {
    const Locked locked;
    if (!locked || address == 0) return;
    const auto allocates_it = [&](const Effect& effect) {
        return effect.graph == graph && effect.address == address && effect.size != 0;
    };
    if (effects.erase_if(allocates_it) > 0) {
        ++driver_traffic.calls;
    } else {
        add_effect(locked, {graph, address, 0, {}});
    }
}

constinit Vector<PoolPlace> pools;

// Set under the lock while the pool is listed. Its destruction waits until the driver has answered.
constinit std::atomic<CUmemoryPool> pool_in_question = nullptr;

void remember_pool(const PoolPlace& place) {
    const Locked locked;
    if (!locked || place.pool == nullptr) return;
    if (std::ranges::find(pools, place.pool, &PoolPlace::pool) == pools.end()) {
        static_cast<void>(pools.push_back(place));
    }
}

// The next pool of the device from `index` on, or null.
CUmemoryPool claim_next_pool(int device, std::size_t& index) {
    const Locked locked;
    while (locked && index < pools.size()) {
        const PoolPlace& place = pools[index++];
        if (place.device == device) return pool_in_question = place.pool;
    }
    return nullptr;
}

}  // namespace

void on_add_alloc_node(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                       CUDA_MEM_ALLOC_NODE_PARAMS* node) {
    if (call.succeeded())
        plan_allocation(call.inside, graph, node->dptr, node->bytesize, device_of(node->poolProps.location));
}

void on_add_free_node(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                      CUdeviceptr address) {
    if (call.succeeded()) plan_free(graph, address);
}

void on_add_node(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                 CUgraphNodeParams* node) {
    if (!call.succeeded()) return;
    if (node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        plan_allocation(call.inside, graph, node->alloc.dptr, node->alloc.bytesize,
                        device_of(node->alloc.poolProps.location));
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        plan_free(graph, node->free.dptr);
    }
}

void on_add_node_v2(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                    std::size_t, CUgraphNodeParams* node) {
    on_add_node(call, nullptr, graph, nullptr, 0, node);
}

void on_instantiate_with_flags(const Call& call, CUgraphExec* executable, CUgraph graph, unsigned long long) {
    measure_creation(call, static_cast<const void*>(executable));
    if (!call.succeeded()) return;
    const Locked locked;
    if (!locked) return;
    share_private_pool(locked, graph, *executable);
    for (std::size_t index = 0, count = effects.size(); index < count; ++index) {
        Effect copy = effects[index];
        if (copy.graph != graph) continue;
        copy.graph = *executable;
        if (!effects.push_back(copy)) stop_for_lack_of_memory();
    }
}

void on_instantiate_with_log(const Call& call, CUgraphExec* executable, CUgraph graph, CUgraphNode*, char*,
                             std::size_t) {
    on_instantiate_with_flags(call, executable, graph, 0);
}

void on_instantiate_with_params(const Call& call, CUgraphExec* executable, CUgraph graph,
                                CUDA_GRAPH_INSTANTIATE_PARAMS*) {
    on_instantiate_with_flags(call, executable, graph, 0);
}

// A launch that frees automatically gives the same address again, which replaces the block.
void on_graph_launch(const Call& call, CUgraphExec executable, CUstream) {
    measure_first_launch(call, executable);
    if (!call.succeeded() || !any_memory_node) return;
    const Locked locked;
    if (!locked) return;
    for (const Effect& effect : effects) {
        if (effect.graph != executable) continue;
        if (effect.size == 0) {
            remove_allocation(locked, effect.address);
        } else {
            add_allocation(locked, effect.address,
                           {effect.size, nullptr, effect.owner, Kind::pooled, CountedAs::block, 0});
        }
    }
}

void on_graph_upload(const Call& call, CUgraphExec executable, CUstream) {
    measure_first_launch(call, executable);
}

void on_graph_destroy(const Call&, CUgraph graph) { forget_graph(graph); }

void on_graph_exec_destroy(const Call&, CUgraphExec executable) { forget_graph(executable); }

void on_alloc_async(const Call& call, CUdeviceptr* address, std::size_t size, CUstream stream) {
    if (!call.acquired(size, current_device()) || *address == 0) return;
    if (CUgraph graph = capturing_graph(stream, call.per_thread)) {
        plan_allocation(call.inside, graph, *address, size, current_device());
        return;
    }
    const PoolPlace place = place_of_pooled(*address);
    remember_pool(place);
    acquire(call.inside, *address, size, Kind::pooled, place.device);
}

void on_alloc_from_pool(const Call& call, CUdeviceptr* address, std::size_t size, CUmemoryPool,
                        CUstream stream) {
    on_alloc_async(call, address, size, stream);
}

void on_free_async(const Call& call, CUdeviceptr address, CUstream stream) {
    if (CUgraph graph = capturing_graph(stream, call.per_thread)) {
        plan_free(graph, address);
    } else {
        call.released = release(address);
    }
}

// Its live blocks stay until they are freed.
void on_pool_destroy(const Call&, CUmemoryPool pool) {
    if (const Locked locked; locked) {
        PoolPlace* place = std::ranges::find(pools, pool, &PoolPlace::pool);
        if (place == pools.end()) return;
        *place = pools.back();
        pools.pop_back();
    }
    while (pool != nullptr && pool_in_question == pool) system_call(SYS_sched_yield);
}

void on_pool_import(const Call& call, CUdeviceptr* address, CUmemoryPool, CUmemPoolPtrExportData*) {
    if (call.succeeded()) acquire(call.inside, *address, size_at(*address), Kind::imported, current_device());
}

std::int64_t reserved_by_pools(const Inside&, int device) {
    std::uint64_t bytes = any_memory_node ? reserved_by_graphs(device) : 0;
    std::size_t index = 0;
    while (CUmemoryPool pool = claim_next_pool(device, index)) {
        bytes += reserved_by_pool(pool);
        pool_in_question = nullptr;
    }
    return static_cast<std::int64_t>(bytes);
}

void forget_stream_ordered_memory() {
    effects.release();
    any_memory_node = false;
    pools.release();
    pool_in_question = nullptr;
}

}  // namespace stepleak::shim::cuda

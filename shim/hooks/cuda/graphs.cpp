#include "hooks/cuda/graphs.hpp"

#include <algorithm>
#include <atomic>

#include "base/vector.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {
namespace {

// What outlasts one launch. Memory that a graph both allocates and frees only shows in its pool.
struct Effect {
    const void* graph;  // Or an executable graph, which has its own copy.
    CUdeviceptr address;
    std::size_t size;  // 0 for a free.
    Owner owner;
};

constinit Vector<Effect> effects;
constinit std::atomic<bool> any_memory_node = false;

void add_effect(const Locked& locked, const Effect& effect) {
    ++driver_traffic(locked).calls;
    any_memory_node = true;
    if (!effects.push_back(effect)) report_full_table(locked);
}

template <typename Predicate>
bool erase_effects(const Locked&, Predicate predicate) {
    const std::size_t erased = std::ranges::remove_if(effects, predicate).size();
    effects.truncate(effects.size() - erased);
    return erased > 0;
}

void forget_graph(const void* graph) {
    if (!any_memory_node) return;
    const Locked locked;
    if (locked) erase_effects(locked, [&](const Effect& effect) { return effect.graph == graph; });
}

int device_of(const CUmemPoolProps& pool) {
    return pool.location.type == CU_MEM_LOCATION_TYPE_DEVICE ? pool.location.id : host_device;
}

}  // namespace

void plan_allocation(const Inside& inside, CUgraph graph, CUdeviceptr address, std::size_t size, int device) {
    if (address == 0 || size == 0) return;
    const Owner owner = current_owner(inside, device);
    if (const Locked locked; locked) {
        driver_traffic(locked).acquired += size;
        add_effect(locked, {graph, address, size, owner});
    }
}

void plan_free(CUgraph graph, CUdeviceptr address) {
    const Locked locked;
    if (!locked || address == 0) return;
    const auto allocates_it = [&](const Effect& effect) {
        return effect.graph == graph && effect.address == address && effect.size != 0;
    };
    if (erase_effects(locked, allocates_it)) {
        ++driver_traffic(locked).calls;
    } else {
        add_effect(locked, {graph, address, 0, {}});
    }
}

void on_add_alloc_node(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, std::size_t,
                       CUDA_MEM_ALLOC_NODE_PARAMS* node) {
    if (call.succeeded())
        plan_allocation(call.inside, graph, node->dptr, node->bytesize, device_of(node->poolProps));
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
                        device_of(node->alloc.poolProps));
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        plan_free(graph, node->free.dptr);
    }
}

void on_add_node_v2(const Call& call, CUgraphNode*, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                    std::size_t, CUgraphNodeParams* node) {
    on_add_node(call, nullptr, graph, nullptr, 0, node);
}

void on_instantiate_with_flags(const Call& call, CUgraphExec* executable, CUgraph graph, unsigned long long) {
    if (!call.succeeded() || !any_memory_node) return;
    const Locked locked;
    if (!locked) return;
    for (std::size_t index = 0, count = effects.size(); index < count; ++index) {
        Effect copy = effects[index];
        if (copy.graph != graph) continue;
        copy.graph = *executable;
        if (!effects.push_back(copy)) report_full_table(locked);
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
    if (!call.succeeded() || !any_memory_node) return;
    const Locked locked;
    if (!locked) return;
    for (const Effect& effect : effects) {
        if (effect.graph != executable) continue;
        if (effect.size == 0) {
            remove_allocation(locked, effect.address);
        } else {
            add_allocation(locked, effect.address,
                           {effect.size, nullptr, effect.owner, Kind::pooled, Standing::counted, 0});
        }
    }
}

void on_graph_destroy(const Call&, CUgraph graph) { forget_graph(graph); }

void on_graph_exec_destroy(const Call&, CUgraphExec executable) { forget_graph(executable); }

bool has_graph_memory() { return any_memory_node; }

void forget_graphs() {
    effects.release();
    any_memory_node = false;
}

}  // namespace stepleak::shim::cuda

#include "hooks/cuda/pools.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/system.hpp"
#include "base/vector.hpp"
#include "hooks/cuda/graphs.hpp"
#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {
namespace {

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
    std::uint64_t bytes = has_graph_memory() ? reserved_by_graphs(device) : 0;
    std::size_t index = 0;
    while (CUmemoryPool pool = claim_next_pool(device, index)) {
        bytes += reserved_by_pool(pool);
        pool_in_question = nullptr;
    }
    return static_cast<std::int64_t>(bytes);
}

void forget_pools() {
    pools.release();
    pool_in_question = nullptr;
}

}  // namespace stepleak::shim::cuda

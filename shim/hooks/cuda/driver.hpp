// The questions that the accounting asks the driver. Ask them without the lock, and only once the job has
// called the driver itself.
#pragma once

// Declares every driver function under the name that it is exported by, with no renaming macros.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(*-reserved-identifier)
#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

// Looks the functions up, once. Takes the loader's lock.
void connect_to_driver(const Inside&);

CUcontext current_context();
int current_device();
bool is_primary_context_active(CUdevice device);
std::optional<CUuuid> uuid_of(CUdevice device);

// The graph that records the stream's work instead of running it, or null.
CUgraph capturing_graph(CUstream stream, bool per_thread);

struct PoolPlace {
    CUmemoryPool pool;
    int device;
};
PoolPlace place_of_pooled(CUdeviceptr address);

// The size of the allocation or mapping that holds the address, or 0.
std::size_t size_at(CUdeviceptr address);

struct DeviceRoom {
    std::size_t free_bytes;
    std::size_t total_bytes;
};
DeviceRoom room_on_current_device();

std::uint64_t reserved_by_pool(CUmemoryPool pool);
std::uint64_t reserved_by_graphs(CUdevice device);

}  // namespace stepleak::shim::cuda

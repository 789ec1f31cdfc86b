// The questions that the accounting asks the driver and NVML. Ask them without the lock, and only once the
// job has called the driver itself.
#pragma once

// Declares every driver function under the name that it is exported by, with no renaming macros.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(*-reserved-identifier)
#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/guards.hpp"
#include "base/symbols.hpp"

// So that older headers build a shim for newer drivers.
#if CUDA_VERSION < 13040
extern "C" decltype(cuGraphAddNode_v2) cuGraphAddNode_v3;  // NOLINT(*-identifier-naming)
inline constexpr std::uint32_t CUPTI_DRIVER_TRACE_CBID_cuGraphAddNode_v3 =
    863;  // NOLINT(*-identifier-naming)
#endif

namespace stepleak::shim::cuda {

// A function of one of NVIDIA's libraries, which the shim finds at run time and never links to. These return
// 0 for success. Calling it gives false if it fails or was not found.
template <typename Function>
class Import {
public:
    bool find(void* library, const char* name) {
        function_.store(reinterpret_cast<Function*>(find_symbol(library, name)), std::memory_order_relaxed);
        return get() != nullptr;
    }

    template <typename... Arguments>
    bool operator()(Arguments... arguments) const {
        Function* function = get();
        return function != nullptr && function(arguments...) == 0;
    }

    [[nodiscard]] Function* get() const { return function_.load(std::memory_order_relaxed); }

private:
    std::atomic<Function*> function_ = nullptr;
};

inline constexpr int max_devices = 64;

// Looks the functions up, once. Takes the loader's lock.
void connect_to_driver(const Inside&);

// `host_device` for the host's memory.
int device_of(const CUmemLocation& location);

CUcontext current_context();
int current_device();
bool is_primary_context_active(CUdevice device);

// The graph that records the stream's work instead of running it, or null.
CUgraph capturing_graph(CUstream stream, bool per_thread);

struct PoolPlace {
    CUmemoryPool pool;
    int device;
};
PoolPlace place_of_pooled(CUdeviceptr address);

// None for memory of the host, and before connect_to_driver().
std::optional<int> device_at(CUdeviceptr address);

// The size of the allocation or mapping that holds the address, or 0.
std::size_t size_at(CUdeviceptr address);

// Null if the driver is too old to tell.
CUmodule module_of_function(CUfunction function);
CUlibrary library_of_kernel(CUkernel kernel);

struct DeviceRoom {
    std::size_t free_bytes;
    std::size_t total_bytes;
};
DeviceRoom room_on_current_device();

std::uint64_t reserved_by_pool(CUmemoryPool pool);
std::uint64_t reserved_by_graphs(CUdevice device);

// A device's memory as the kernel driver sees it. NVML makes no context.
struct DeviceUse {
    std::optional<std::int64_t> process;
    std::int64_t used = 0;
    std::int64_t total = 0;  // 0 if NVML gave no answer.
};

// For a device that the job uses. One thread at a time, without the lock.
DeviceUse read_device_use(const Inside&, int device);

void forget_nvml();

}  // namespace stepleak::shim::cuda

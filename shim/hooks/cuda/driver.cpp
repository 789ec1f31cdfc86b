#include "hooks/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/symbols.hpp"
#include "hooks/cuda/library.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim::cuda {
namespace {

#define QUERIES(X)                  \
    X(cuCtxGetCurrent)              \
    X(cuCtxGetDevice)               \
    X(cuDeviceGetGraphMemAttribute) \
    X(cuDeviceGetUuid_v2)           \
    X(cuDevicePrimaryCtxGetState)   \
    X(cuMemGetAddressRange_v2)      \
    X(cuMemGetInfo_v2)              \
    X(cuMemPoolGetAttribute)        \
    X(cuPointerGetAttribute)        \
    X(cuStreamGetCaptureInfo_v2)    \
    X(cuThreadExchangeStreamCaptureMode)

constinit struct {
    QUERIES(STEPLEAK_DECLARE_IMPORT)
} driver;

constinit std::atomic<bool> connected = false;

// While any thread captures a graph, many driver calls would spoil the capture. This mode permits them.
class RelaxedCapture {
public:
    RelaxedCapture() { driver.cuThreadExchangeStreamCaptureMode(&mode_); }
    ~RelaxedCapture() { driver.cuThreadExchangeStreamCaptureMode(&mode_); }
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace

void connect_to_driver(const Inside&) {
    if (connected.load(std::memory_order_acquire)) return;
    // The handle is never closed, so the functions outlive the job's own dlclose.
    if (void* library = open_library("libcuda.so.1", RTLD_NOLOAD)) {
#define IMPORT(name) driver.name.find(library, #name);
        QUERIES(IMPORT)
#undef IMPORT
    }
    connected.store(true, std::memory_order_release);
}

CUcontext current_context() {
    CUcontext context = nullptr;
    driver.cuCtxGetCurrent(&context);
    return context;
}

int current_device() {
    CUdevice device = 0;
    return driver.cuCtxGetDevice(&device) ? device : 0;
}

bool is_primary_context_active(CUdevice device) {
    unsigned flags = 0;
    int active = 1;
    driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active != 0;
}

std::optional<CUuuid> uuid_of(CUdevice device) {
    CUuuid uuid{};
    if (!driver.cuDeviceGetUuid_v2(&uuid, device)) return std::nullopt;
    return uuid;
}

CUgraph capturing_graph(CUstream stream, bool per_thread) {
    if (stream == nullptr && per_thread) stream = CU_STREAM_PER_THREAD;
    if (stream == nullptr || stream == CU_STREAM_LEGACY) return nullptr;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = nullptr;
    driver.cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, nullptr, nullptr);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

PoolPlace place_of_pooled(CUdeviceptr address) {
    PoolPlace place{nullptr, 0};
    driver.cuPointerGetAttribute(static_cast<void*>(&place.pool), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                 address);
    CUmemorytype type = CU_MEMORYTYPE_DEVICE;
    driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (type == CU_MEMORYTYPE_HOST) {
        place.device = host_device;
    } else if (!driver.cuPointerGetAttribute(&place.device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)) {
        place.device = current_device();
    }
    return place;
}

std::size_t size_at(CUdeviceptr address) {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    driver.cuMemGetAddressRange_v2(&start, &size, address);
    return size;
}

DeviceRoom room_on_current_device() {
    const RelaxedCapture relaxed;
    DeviceRoom room{};
    driver.cuMemGetInfo_v2(&room.free_bytes, &room.total_bytes);
    return room;
}

std::uint64_t reserved_by_pool(CUmemoryPool pool) {
    const RelaxedCapture relaxed;
    cuuint64_t bytes = 0;
    driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

std::uint64_t reserved_by_graphs(CUdevice device) {
    const RelaxedCapture relaxed;
    cuuint64_t bytes = 0;
    driver.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

}  // namespace stepleak::shim::cuda

#include "sources/cuda/driver.hpp"

// Declares the older versions of functions too. The newest take a longer structure in some drivers of series
// 535.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"
#include "ledger/kinds.hpp"

namespace stepleak::shim::cuda {
namespace {

#define DRIVER_QUERIES(X)           \
    X(cuCtxGetCurrent)              \
    X(cuCtxGetDevice)               \
    X(cuDeviceGetGraphMemAttribute) \
    X(cuDeviceGetUuid_v2)           \
    X(cuDevicePrimaryCtxGetState)   \
    X(cuFuncGetModule)              \
    X(cuKernelGetLibrary)           \
    X(cuMemGetAddressRange_v2)      \
    X(cuMemGetInfo_v2)              \
    X(cuMemPoolGetAttribute)        \
    X(cuPointerGetAttribute)        \
    X(cuStreamGetCaptureInfo_v2)    \
    X(cuThreadExchangeStreamCaptureMode)

#define NVML_QUERIES(X)                        \
    X(nvmlInitWithFlags)                       \
    X(nvmlDeviceGetHandleByUUID)               \
    X(nvmlDeviceGetMemoryInfo)                 \
    X(nvmlDeviceGetComputeRunningProcesses_v2) \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v2)

#define DECLARE(name) Import<decltype(::name)> name;  // NOLINT(bugprone-macro-parentheses): a member
#define FIND(name) imports.name.find(library, #name);

constinit struct {
    DRIVER_QUERIES(DECLARE)
    NVML_QUERIES(DECLARE)
} imports;

constinit std::atomic<bool> connected = false;

// While any thread captures a graph, many driver calls would spoil the capture. This mode permits them.
class RelaxedCapture {
public:
    RelaxedCapture() { imports.cuThreadExchangeStreamCaptureMode(&mode_); }
    ~RelaxedCapture() { imports.cuThreadExchangeStreamCaptureMode(&mode_); }
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

enum class NvmlState : std::uint8_t { untried, ready, absent };
constinit NvmlState nvml_state = NvmlState::untried;
constinit std::array<nvmlDevice_t, max_devices> handles{};

bool start_nvml() {
    if (nvml_state == NvmlState::untried) {
        if (void* library = open_library("libnvidia-ml.so.1", RTLD_LAZY)) {
            NVML_QUERIES(FIND)
        }
        nvml_state = imports.nvmlInitWithFlags(0) ? NvmlState::ready : NvmlState::absent;
    }
    return nvml_state == NvmlState::ready;
}

// NVML numbers devices in its own way, and ignores CUDA_VISIBLE_DEVICES.
nvmlDevice_t find_by_uuid(std::string_view prefix, const CUuuid& uuid) {
    constexpr std::string_view digits = "0123456789abcdef";
    Text<NVML_DEVICE_UUID_V2_BUFFER_SIZE> text;
    text << prefix;
    for (std::size_t index = 0; index < sizeof uuid.bytes; ++index) {
        if (index == 4 || index == 6 || index == 8 || index == 10) text << '-';
        const auto byte = static_cast<unsigned char>(uuid.bytes[index]);
        text << digits[byte >> 4] << digits[byte & 15];
    }
    nvmlDevice_t handle = nullptr;
    return imports.nvmlDeviceGetHandleByUUID(text.c_str(), &handle) ? handle : nullptr;
}

nvmlDevice_t handle_of(int device) {
    nvmlDevice_t& handle = handles[static_cast<std::size_t>(device)];
    if (handle != nullptr) return handle;
    if (CUuuid uuid{}; imports.cuDeviceGetUuid_v2(&uuid, device)) {
        handle = find_by_uuid("GPU-", uuid);
        if (handle == nullptr) handle = find_by_uuid("MIG-", uuid);
    }
    return handle;
}

using Processes = Scoped<Vector<nvmlProcessInfo_v2_t>>;

void list_processes(const auto& query, nvmlDevice_t handle, Processes& processes) {
    unsigned count = 256;
    processes.truncate(processes.resize(count) && query(handle, &count, processes.data()) ? count : 0);
}

std::optional<std::int64_t> own_share(nvmlDevice_t handle) {
    const auto pid = static_cast<unsigned>(system_call(SYS_getpid));
    const auto has_own_id = [pid](const nvmlProcessInfo_v2_t& process) { return process.pid == pid; };
    Processes direct;
    Processes clients;
    list_processes(imports.nvmlDeviceGetComputeRunningProcesses_v2, handle, direct);
    // Under MPS, the first list has the server in place of its clients.
    if (std::ranges::count_if(direct, has_own_id) != 1)
        list_processes(imports.nvmlDeviceGetMPSComputeRunningProcesses_v2, handle, clients);
    const Processes& processes = clients.empty() ? direct : clients;
    // In a container NVML may give the host's process ids. A device's only process is this one all the same.
    const bool is_alone = processes.size() == 1 && direct.size() <= 1;
    if (!is_alone && std::ranges::count_if(processes, has_own_id) != 1) return std::nullopt;
    const nvmlProcessInfo_v2_t* own =
        is_alone ? processes.begin() : std::ranges::find_if(processes, has_own_id);
    const auto bytes = static_cast<std::int64_t>(own->usedGpuMemory);  // -1 stands for not available.
    return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace

void connect_to_driver(const Inside&) {
    if (connected.load(std::memory_order_acquire)) return;
    // The handle is never closed, so the functions outlive the job's own dlclose.
    if (void* library = open_library("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
        DRIVER_QUERIES(FIND)
    }
    connected.store(true, std::memory_order_release);
}

int device_of(const CUmemLocation& location) {
    constexpr int part_of_device = 6;  // A locality domain. The lowest byte of its id is the device.
    if (static_cast<int>(location.type) == part_of_device) return location.id & 0xff;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : host_device;
}

CUcontext current_context() {
    CUcontext context = nullptr;
    imports.cuCtxGetCurrent(&context);
    return context;
}

int current_device() {
    CUdevice device = 0;
    return imports.cuCtxGetDevice(&device) ? device : 0;
}

bool is_primary_context_active(CUdevice device) {
    unsigned flags = 0;
    int active = 1;
    imports.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active != 0;
}

CUgraph capturing_graph(CUstream stream, bool per_thread) {
    if (stream == nullptr && per_thread) stream = CU_STREAM_PER_THREAD;
    if (stream == nullptr || stream == CU_STREAM_LEGACY) return nullptr;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = nullptr;
    imports.cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, nullptr, nullptr);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

PoolPlace place_of_pooled(CUdeviceptr address) {
    PoolPlace place{nullptr, 0};
    imports.cuPointerGetAttribute(static_cast<void*>(&place.pool), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                  address);
    CUmemorytype type = CU_MEMORYTYPE_DEVICE;
    imports.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (type == CU_MEMORYTYPE_HOST) {
        place.device = host_device;
    } else if (!imports.cuPointerGetAttribute(&place.device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)) {
        place.device = current_device();
    }
    return place;
}

std::optional<int> device_at(CUdeviceptr address) {
    CUmemorytype type = CU_MEMORYTYPE_HOST;
    imports.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    return type == CU_MEMORYTYPE_DEVICE ? std::optional(place_of_pooled(address).device) : std::nullopt;
}

std::size_t size_at(CUdeviceptr address) {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    imports.cuMemGetAddressRange_v2(&start, &size, address);
    return size;
}

CUmodule module_of_function(CUfunction function) {
    CUmodule module = nullptr;
    imports.cuFuncGetModule(&module, function);
    return module;
}

CUlibrary library_of_kernel(CUkernel kernel) {
    CUlibrary library = nullptr;
    imports.cuKernelGetLibrary(&library, kernel);
    return library;
}

DeviceRoom room_on_current_device() {
    const RelaxedCapture relaxed;
    DeviceRoom room{};
    imports.cuMemGetInfo_v2(&room.free_bytes, &room.total_bytes);
    return room;
}

std::uint64_t reserved_by_pool(CUmemoryPool pool) {
    const RelaxedCapture relaxed;
    cuuint64_t bytes = 0;
    imports.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

std::uint64_t reserved_by_graphs(CUdevice device) {
    const RelaxedCapture relaxed;
    cuuint64_t bytes = 0;
    imports.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

DeviceUse read_device_use(const Inside&, int device) {
    nvmlDevice_t handle = start_nvml() ? handle_of(device) : nullptr;
    nvmlMemory_t memory{};
    if (handle == nullptr || !imports.nvmlDeviceGetMemoryInfo(handle, &memory)) return {};
    return {own_share(handle), static_cast<std::int64_t>(memory.used),
            static_cast<std::int64_t>(memory.total)};
}

void forget_nvml() {
    nvml_state = NvmlState::untried;
    handles = {};
}

}  // namespace stepleak::shim::cuda

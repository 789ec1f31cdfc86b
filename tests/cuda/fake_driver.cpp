// A libcuda.so.1 with two devices that only keeps books. It knows no threads.
#include "fake_driver.hpp"

#include <cupti_driver_cbid.h>
#include <dlfcn.h>
#include <generated_cuda_meta.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

struct CUctx_st {
    int device;
    int references;
};

struct CUmemPoolHandle_st {
    int device;
    cuuint64_t used;
    cuuint64_t reserved;
};

namespace {

// A module, an executable graph, or a library and its kernel.
struct Loaded {
    std::size_t taken;
    std::size_t taken_when_used;
};

struct Block {
    std::size_t size;
    int device;
    CUmemoryPool pool;
};

FakeTracer tracer = nullptr;
std::array<std::size_t, 2> used = {fake_context_size, fake_context_size};
std::array<CUctx_st, 2> primary = {{{0, 0}, {1, 0}}};
std::array<CUmemPoolHandle_st, 2> default_pools = {{{0, 0, 0}, {1, 0, 0}}};
CUcontext current = nullptr;
CUgraph capturing = nullptr;
FakeLoad next_load{};
std::size_t used_by_others = 0;
std::size_t questions_about_room = 0;
CUdeviceptr next_address = 0x200000000000;
std::map<CUdeviceptr, Block> blocks;
std::map<CUdeviceptr, CUmemGenericAllocationHandle> mappings;
std::map<CUmemGenericAllocationHandle, std::pair<Block, int>> physicals;
std::map<void*, std::size_t> pinned;
std::map<std::tuple<std::string, int, cuuint64_t>, void**> asked;

template <typename Parameters>
struct Trace {
    unsigned callback;
    Parameters parameters;

    template <typename Body>
    CUresult operator<<(Body body) {
        if (tracer != nullptr) tracer(callback, &parameters, nullptr);
        CUresult result = body();
        if (tracer != nullptr) tracer(callback, &parameters, &result);
        return result;
    }
};

// CUPTI's own structs describe the arguments, so a wrong layout in the shim shows.
#define TRACED(name, ...) Trace<name##_params>{CUPTI_DRIVER_TRACE_CBID_##name, {__VA_ARGS__}} << [&]

CUdeviceptr fresh_address(std::size_t size) {
    return std::exchange(next_address, next_address + (size / (2 * mebibyte) + 1) * 2 * mebibyte);
}

template <typename Handle>
CUresult fresh_handle(Handle* handle) {
    *handle = reinterpret_cast<Handle>(fresh_address(0));
    return CUDA_SUCCESS;
}

bool take(int device, std::size_t size) {
    if (size > fake_capacity - used.at(device)) return false;
    used.at(device) += size;
    return true;
}

CUresult allocate(CUdeviceptr* address, std::size_t size, bool occupies = true) {
    if (occupies && !take(current->device, size)) return CUDA_ERROR_OUT_OF_MEMORY;
    blocks[*address = fresh_address(size)] = {size, occupies ? current->device : -1, nullptr};
    return CUDA_SUCCESS;
}

CUresult allocate_in_pool(CUdeviceptr* address, std::size_t size, CUmemoryPool pool) {
    constexpr std::size_t chunk = 32 * mebibyte;
    *address = fresh_address(size);
    if (capturing != nullptr) return CUDA_SUCCESS;
    const cuuint64_t needed =
        std::max<cuuint64_t>((pool->used + size + chunk - 1) / chunk * chunk, pool->reserved);
    if (!take(pool->device, needed - pool->reserved)) return CUDA_ERROR_OUT_OF_MEMORY;
    *pool = {pool->device, pool->used + size, needed};
    blocks[*address] = {size, pool->device, pool};
    return CUDA_SUCCESS;
}

CUresult free_block(CUdeviceptr address) {
    if (pinned.contains(reinterpret_cast<void*>(address))) return CUDA_ERROR_INVALID_VALUE;
    const auto node = blocks.extract(address);
    if (node.empty()) return CUDA_SUCCESS;  // A graph's.
    const Block& block = node.mapped();
    if (block.pool != nullptr) {
        block.pool->used -= block.size;
    } else if (block.device >= 0) {
        used.at(block.device) -= block.size;
    }
    return CUDA_SUCCESS;
}

CUresult pin(void** address, std::size_t size) {
    *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pinned[*address] = size;
    return CUDA_SUCCESS;
}

CUresult count_physical(CUmemGenericAllocationHandle handle, int change) {
    auto& [block, references] = physicals.at(handle);
    references += change;
    if (references == 0 && block.device >= 0) used.at(block.device) -= block.size;
    return CUDA_SUCCESS;
}

template <typename Handle>
CUresult load(Handle* handle) {
    const FakeLoad sizes = std::exchange(next_load, {});
    if (!take(current->device, sizes.at_once)) return CUDA_ERROR_OUT_OF_MEMORY;
    used_by_others += sizes.by_another_process;
    if (sizes.meanwhile != nullptr) sizes.meanwhile();
    return *handle = reinterpret_cast<Handle>(new Loaded{sizes.at_once, sizes.when_used}), CUDA_SUCCESS;
}

CUresult use(void* handle) {
    Loaded& loaded = *static_cast<Loaded*>(handle);
    if (!take(current->device, loaded.taken_when_used)) return CUDA_ERROR_OUT_OF_MEMORY;
    return loaded.taken += std::exchange(loaded.taken_when_used, 0), CUDA_SUCCESS;
}

CUresult unload(void* handle) {
    const std::unique_ptr<Loaded> loaded(static_cast<Loaded*>(handle));
    return used.at(current->device) -= loaded->taken, CUDA_SUCCESS;
}

CUresult succeed() { return CUDA_SUCCESS; }

CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

std::string symbol_for(const std::string& name, int version) {
    static const std::map<std::string, int> second_forms = {
        {"cuGetProcAddress", 12000},    {"cuMemAlloc", 3020},
        {"cuMemAllocPitch", 3020},      {"cuMemFree", 3020},
        {"cuMemAllocHost", 3020},       {"cuMemHostRegister", 6050},
        {"cuArrayCreate", 3020},        {"cuArray3DCreate", 3020},
        {"cuIpcOpenMemHandle", 11000},  {"cuCtxDestroy", 4000},
        {"cuGraphAddNode", 12030},      {"cuDevicePrimaryCtxRelease", 11000},
        {"cuStreamBeginCapture", 10010}};
    if (name == "cuMemAllocManaged" && version >= 99000) return "cuMemAllocManaged_of_the_future";
    if (name == "cuGraphAddNode" && version >= 13040) return name + "_v3";
    const auto form = second_forms.find(name);
    return form != second_forms.end() && version >= form->second ? name + "_v2" : name;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void fake_set_tracer(FakeTracer function) { tracer = function; }
std::size_t fake_used_bytes(int device) { return used.at(device); }
void fake_plan_load(FakeLoad sizes) { next_load = sizes; }
std::size_t fake_questions_about_room() { return questions_about_room; }

void* fake_stored_function(const char* name, int version, cuuint64_t flags) {
    const auto found = asked.find({name, version, flags});
    return found == asked.end() ? nullptr : *found->second;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
    static void* const self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    static const auto find = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"));
    const std::string symbol = symbol_for(name, version);
    *function = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                    ? find(self, (symbol + "_ptsz").c_str())
                    : nullptr;
    if (*function == nullptr) *function = find(self, symbol.c_str());
    if (*function == nullptr && !symbol.empty()) *function = reinterpret_cast<void*>(unsupported);
    asked.emplace(std::tuple(name, version, flags), function);
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
    if (status != nullptr) *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return cuGetProcAddress(name, function, version, flags);
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) { return *device = current->device, CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return fresh_handle(stream); }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphCreate(CUgraph* graph, unsigned) { return fresh_handle(graph); }
CUresult cuMemAllocManaged_of_the_future() { return CUDA_SUCCESS; }

// Loads the kernel, which no hooked call shows.
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream, void**, void**) {
    return take(current->device, 2 * mebibyte), CUDA_SUCCESS;
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
    return *library = reinterpret_cast<CUlibrary>(kernel), CUDA_SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
    return current = *context = new CUctx_st{device, 1}, CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
    std::memset(uuid, 0xa0 + device, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned*, int* active) {
    return *active = primary.at(device).references, CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
    *total = fake_capacity;
    ++questions_about_room;
    if (std::getenv("FAKE_SLOW_DRIVER") != nullptr) usleep(3000);  // NOLINT(concurrency-mt-unsafe)
    return *free = fake_capacity - used.at(current->device) - used_by_others, CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr*, std::size_t* size, CUdeviceptr address) {
    return *size = blocks.at(address).size, CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
    const Block& block = blocks.at(address);
    if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) *static_cast<CUmemoryPool*>(value) = block.pool;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *static_cast<int*>(value) = block.device;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
    return *pool = new CUmemPoolHandle_st{properties->location.id, 0, 0}, CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute, void* value) {
    if (pool->device < 0) std::abort();  // It was destroyed.
    return *static_cast<cuuint64_t*>(value) = pool->reserved, CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph* graph,
                                   const CUgraphNode**, std::size_t*) {
    *status = capturing != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return *graph = capturing, CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t, CUdeviceptr,
                             unsigned long long) {
    return *address = fresh_address(size), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    return TRACED(cuDevicePrimaryCtxRetain, context, device) {
        return ++(*context = &primary.at(device))->references, CUDA_SUCCESS;
    };
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    return TRACED(cuDevicePrimaryCtxRelease_v2, device) {
        return --primary.at(device).references, CUDA_SUCCESS;
    };
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    return TRACED(cuDevicePrimaryCtxReset, device) { return succeed(); };
}
CUresult cuCtxDestroy_v2(CUcontext context) {
    return TRACED(cuCtxDestroy_v2, context) { return succeed(); };
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, std::size_t size) {
    return TRACED(cuMemAlloc_v2, address, size) { return allocate(address, size); };
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, std::size_t* pitch, std::size_t width, std::size_t height,
                            unsigned element) {
    return TRACED(cuMemAllocPitch_v2, address, pitch, width, height, element) {
        *pitch = (width + 511) / 512 * 512;
        return allocate(address, *pitch * height);
    };
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
    return TRACED(cuMemAllocManaged, address, size, flags) { return allocate(address, size, false); };
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    return TRACED(cuMemFree_v2, address) { return free_block(address); };
}

CUresult cuMemAllocHost_v2(void** address, std::size_t size) {
    return TRACED(cuMemAllocHost_v2, address, size) { return pin(address, size); };
}

CUresult cuMemHostAlloc(void** address, std::size_t size, unsigned flags) {
    return TRACED(cuMemHostAlloc, address, size, flags) { return pin(address, size); };
}

CUresult cuMemFreeHost(void* address) {
    return TRACED(cuMemFreeHost, address) {
        return munmap(address, pinned.extract(address).mapped()), CUDA_SUCCESS;
    };
}

CUresult cuMemHostRegister_v2(void* address, std::size_t size, unsigned flags) {
    return TRACED(cuMemHostRegister_v2, address, size, flags) { return succeed(); };
}

CUresult cuMemHostUnregister(void* address) {
    return TRACED(cuMemHostUnregister, address) { return succeed(); };
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream stream) {
    return TRACED(cuMemAllocAsync, address, size, stream) {
        return allocate_in_pool(address, size, &default_pools.at(current->device));
    };
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr* address, std::size_t size, CUstream stream) {
    return TRACED(cuMemAllocAsync_ptsz, address, size, stream) {
        return allocate_in_pool(address, size, &default_pools.at(current->device));
    };
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool, CUstream stream) {
    return TRACED(cuMemAllocFromPoolAsync, address, size, pool, stream) {
        return allocate_in_pool(address, size, pool);
    };
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    return TRACED(cuMemFreeAsync, address, stream) { return free_block(address); };
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    return TRACED(cuMemPoolDestroy, pool) {
        return used.at(std::exchange(pool->device, -1)) -= pool->reserved, CUDA_SUCCESS;
    };
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
    return TRACED(cuMemCreate, handle, size, properties, flags) {
        const int device =
            properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? properties->location.id : -1;
        if (device >= 0 && !take(device, size)) return CUDA_ERROR_OUT_OF_MEMORY;
        physicals[*handle = fresh_address(0)] = {{size, device, nullptr}, 1};
        return CUDA_SUCCESS;
    };
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType type) {
    return TRACED(cuMemImportFromShareableHandle, handle, shared, type) {
        return physicals[*handle = fresh_address(0)] = {{0, -1, nullptr}, 1}, CUDA_SUCCESS;
    };
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
    return TRACED(cuMemRetainAllocationHandle, handle, address) {
        return count_physical(*handle = mappings.at(reinterpret_cast<CUdeviceptr>(address)), 1);
    };
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    return TRACED(cuMemRelease, handle) { return count_physical(handle, -1); };
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    return TRACED(cuMemMap, address, size, offset, handle, flags) {
        return count_physical(mappings[address] = handle, 1);
    };
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
    return TRACED(cuMemUnmap, address, size) {
        const auto first = mappings.lower_bound(address);
        const auto last = mappings.lower_bound(address + size);
        std::for_each(first, last, [](const auto& mapping) { count_physical(mapping.second, -1); });
        return mappings.erase(first, last), CUDA_SUCCESS;
    };
}

CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
    return TRACED(cuArrayCreate_v2, array, shape) { return fresh_handle(array); };
}

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
    return TRACED(cuArray3DCreate_v2, array, shape) { return fresh_handle(array); };
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
    return TRACED(cuMipmappedArrayCreate, array, shape, levels) { return fresh_handle(array); };
}

CUresult cuArrayDestroy(CUarray array) {
    return TRACED(cuArrayDestroy, array) { return succeed(); };
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
    return TRACED(cuMipmappedArrayDestroy, array) { return succeed(); };
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, std::size_t count,
                                CUDA_MEM_ALLOC_NODE_PARAMS* memory) {
    return TRACED(cuGraphAddMemAllocNode, node, graph, after, count, memory) {
        return memory->dptr = fresh_address(memory->bytesize), fresh_handle(node);
    };
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                           const CUgraphEdgeData* edges, std::size_t count, CUgraphNodeParams* parameters) {
    return TRACED(cuGraphAddNode_v2, node, graph, after, edges, count, parameters) {
        return fresh_handle(node);
    };
}

CUresult cuGraphAddNode_v3(CUgraphNode* node, CUgraph, const CUgraphNode*, const CUgraphEdgeData*,
                           std::size_t, CUgraphNodeParams*) {
    return fresh_handle(node);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
    return TRACED(cuGraphInstantiateWithFlags, executable, graph, flags) { return load(executable); };
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    return TRACED(cuGraphLaunch, executable, stream) { return use(executable); };
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    return TRACED(cuGraphExecDestroy, executable) { return unload(executable); };
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    return TRACED(cuStreamBeginCapture_v2, stream, mode) { return fresh_handle(&capturing); };
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    return TRACED(cuStreamEndCapture, stream, graph) {
        return *graph = std::exchange(capturing, nullptr), CUDA_SUCCESS;
    };
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return TRACED(cuModuleLoadData, module, image) { return load(module); };
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return TRACED(cuModuleGetFunction, function, module, name) {
        return fresh_handle(function), use(module);
    };
}

CUresult cuModuleUnload(CUmodule module) {
    return TRACED(cuModuleUnload, module) { return unload(module); };
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit, void** jit_values,
                           unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
    return TRACED(cuLibraryLoadData, library, code, jit, jit_values, jit_count, options, values, count) {
        return load(library);
    };
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
    return TRACED(cuLibraryGetKernel, kernel, library, name) {
        return *kernel = reinterpret_cast<CUkernel>(library), CUDA_SUCCESS;
    };
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
    return TRACED(cuKernelGetFunction, function, kernel) { return fresh_handle(function), use(kernel); };
}

CUresult cuLibraryUnload(CUlibrary library) {
    return TRACED(cuLibraryUnload, library) { return unload(library); };
}

CUresult cuGraphDestroy(CUgraph graph) {
    return TRACED(cuGraphDestroy, graph) { return succeed(); };
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
    return TRACED(cuIpcOpenMemHandle_v2, address, handle, flags) {
        // The handle's last byte is the size in mebibytes.
        static std::map<char, CUdeviceptr> open;
        const char size = handle.reserved[CU_IPC_HANDLE_SIZE - 1];
        if (!open.contains(size)) allocate(&open[size], size * mebibyte, false);
        return *address = open[size], CUDA_SUCCESS;
    };
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    return TRACED(cuIpcCloseMemHandle, address) { return succeed(); };
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

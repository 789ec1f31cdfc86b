// Takes and returns each kind of memory through the driver's API, with a mark after each move.
// usage: every_kind ROUTE [fake]
// ROUTE says how functions are found. `fake` adds what needs a second device or another process.
#include <dlfcn.h>
#include <stepleak/stepleak.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "fake_driver.hpp"

#ifdef WITH_RUNTIME
extern "C" int cudaFree(void*);
#endif

namespace {

std::string route;
void* driver = nullptr;

template <typename Function>
Function* exported(const char* symbol) {
    return reinterpret_cast<Function*>(dlsym(driver, symbol));
}

// NVIDIA's runtime gives up on the fake once it wants the driver's private tables. By then it has filled its
// own table of functions, and this route calls what it holds there.
void* from_runtime(const char* name, int version, cuuint64_t flags) {
    const auto stored = exported<decltype(fake_stored_function)>("fake_stored_function");
    if (void* function = stored(name, version, flags)) return function;
    // What the runtime has no use for comes the way of cudaGetDriverEntryPoint.
    void* function = nullptr;
    const auto lookup =
        reinterpret_cast<decltype(&cuGetProcAddress_v2)>(stored("cuGetProcAddress", 12000, 0));
    lookup(name, &function, 12999, flags, nullptr);
    return function;
}

void* find(const std::string& symbol, int version) {
    const std::string name = symbol.substr(0, symbol.find('_'));
    const cuuint64_t flags = symbol.ends_with("_ptsz") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    void* function = nullptr;
    if (route == "runtime") return from_runtime(name.c_str(), version, flags);
    if (route == "proc") {
        exported<decltype(cuGetProcAddress)>("cuGetProcAddress")(name.c_str(), &function, version, flags);
    } else if (route == "proc_v2") {
        exported<decltype(cuGetProcAddress_v2)>("cuGetProcAddress_v2")(name.c_str(), &function, version,
                                                                       flags, nullptr);
    } else if (route == "unhooked") {
        function = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"))(
            driver, symbol.c_str());
    } else {
        function = dlsym(route == "default" ? RTLD_DEFAULT : driver, symbol.c_str());
    }
    return function;
}

template <typename Function>
Function* pick(Function* linked, const char* symbol, int version) {
    return route == "linked" ? linked : reinterpret_cast<Function*>(find(symbol, version));
}

void check(CUresult result, const char* call) {
    if (result == CUDA_SUCCESS) return;
    std::fprintf(stderr, "%s gave %d\n", call, result);
    std::_Exit(1);
}

#define PLAIN(call) check(call, #call)
#define CALL(symbol, version, ...) check(pick(symbol, #symbol, version)(__VA_ARGS__), #symbol)

constexpr CUmemLocation first_device{CU_MEM_LOCATION_TYPE_DEVICE, 0};

void linear_memory() {
    CUdeviceptr plain = 0;
    CUdeviceptr pitched = 0;
    CUdeviceptr managed = 0;
    std::size_t pitch = 0;
    CALL(cuMemAlloc_v2, 3020, &plain, 3 * mebibyte);
    stepleak_mark("device");
    CALL(cuMemAllocPitch_v2, 3020, &pitched, &pitch, 1000, 1024, 4);
    stepleak_mark("pitched");
    CALL(cuMemAllocManaged, 6000, &managed, 2 * mebibyte, CU_MEM_ATTACH_GLOBAL);
    stepleak_mark("managed");
    for (const CUdeviceptr address : {plain, pitched, managed}) CALL(cuMemFree_v2, 3020, address);
    stepleak_mark("linear freed");
}

void host_memory() {
    void* first = nullptr;
    void* second = nullptr;
    CALL(cuMemAllocHost_v2, 3020, &first, 4 * mebibyte);
    CALL(cuMemHostAlloc, 2020, &second, 8 * mebibyte, 0);
    stepleak_mark("pinned");
    if (pick(cuMemFree_v2, "cuMemFree_v2", 3020)(reinterpret_cast<CUdeviceptr>(first)) == CUDA_SUCCESS) {
        CALL(cuMemAllocHost_v2, 3020, &first, 4 * mebibyte);
    }
    stepleak_mark("wrong free refused");
    void* own = std::aligned_alloc(4096, 16 * mebibyte);
    CALL(cuMemHostRegister_v2, 6050, own, 16 * mebibyte, 0);
    stepleak_mark("registered");
    CALL(cuMemHostUnregister, 4000, own);
    stepleak_mark("unregistered");
    std::free(own);
    for (void* address : {first, second}) CALL(cuMemFreeHost, 2000, address);
    stepleak_mark("host freed");
}

void pooled_memory(CUstream stream) {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = first_device;
    CUmemoryPool pool = nullptr;
    PLAIN(cuMemPoolCreate(&pool, &properties));
    CUdeviceptr ordered = 0;
    CUdeviceptr per_thread = 0;
    CUdeviceptr pooled = 0;
    CALL(cuMemAllocAsync, 11020, &ordered, mebibyte, stream);
    CALL(cuMemAllocAsync_ptsz, 11020, &per_thread, 2 * mebibyte, stream);
    CALL(cuMemAllocFromPoolAsync, 11020, &pooled, 4 * mebibyte, pool, stream);
    stepleak_mark("stream-ordered");
    CALL(cuMemFreeAsync, 11020, ordered, stream);
    CALL(cuMemFreeAsync, 11020, pooled, stream);
    PLAIN(cuStreamSynchronize(stream));
    CALL(cuMemFree_v2, 3020, per_thread);
    CALL(cuMemPoolDestroy, 11020, pool);
    stepleak_mark("pools freed");
}

void virtual_memory() {
    constexpr std::size_t piece = 2 * mebibyte;
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = first_device;
    CUdeviceptr start = 0;
    PLAIN(cuMemAddressReserve(&start, 512 * mebibyte, 0, 0, 0));
    stepleak_mark("reserved");
    CUmemGenericAllocationHandle twice = 0;
    CUmemGenericAllocationHandle once = 0;
    CALL(cuMemCreate, 10020, &twice, piece, &properties, 0);
    CALL(cuMemMap, 10020, start, piece, 0, twice, 0);
    CALL(cuMemMap, 10020, start + piece, piece, 0, twice, 0);
    CALL(cuMemRelease, 10020, twice);
    CALL(cuMemCreate, 10020, &once, 2 * piece, &properties, 0);
    CALL(cuMemMap, 10020, start + 2 * piece, 2 * piece, 0, once, 0);
    CALL(cuMemRelease, 10020, once);
    stepleak_mark("mapped and released");
    CALL(cuMemUnmap, 10020, start, piece);
    stepleak_mark("one mapping left");
    CALL(cuMemRetainAllocationHandle, 11000, &once, reinterpret_cast<void*>(start + 2 * piece));
    CALL(cuMemUnmap, 10020, start + piece, 3 * piece);
    stepleak_mark("retained and unmapped");
    CALL(cuMemRelease, 10020, once);
    stepleak_mark("virtual freed");
}

void arrays() {
    const CUDA_ARRAY_DESCRIPTOR flat{512, 512, CU_AD_FORMAT_FLOAT, 1};
    const CUDA_ARRAY3D_DESCRIPTOR cube{64, 64, 64, CU_AD_FORMAT_HALF, 4, 0};
    const CUDA_ARRAY3D_DESCRIPTOR image{2048, 2048, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0};
    CUarray first = nullptr;
    CUarray second = nullptr;
    CUmipmappedArray mipmap = nullptr;
    CALL(cuArrayCreate_v2, 3020, &first, &flat);
    CALL(cuArray3DCreate_v2, 3020, &second, &cube);
    CALL(cuMipmappedArrayCreate, 5000, &mipmap, &image, 2);
    stepleak_mark("arrays");
    for (CUarray array : {first, second}) CALL(cuArrayDestroy, 2000, array);
    CALL(cuMipmappedArrayDestroy, 5000, mipmap);
    stepleak_mark("arrays freed");
}

void launch(CUgraph graph, CUstream stream, int times) {
    CUgraphExec executable = nullptr;
    CALL(cuGraphInstantiateWithFlags, 11040, &executable, graph,
         times > 1 ? CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH : 0);
    CALL(cuGraphDestroy, 10000, graph);
    for (int turn = 0; turn < times; ++turn) CALL(cuGraphLaunch, 10000, executable, stream);
    PLAIN(cuStreamSynchronize(stream));
}

void graph_memory(CUstream stream) {
    CUdeviceptr scratch = 0;
    CUdeviceptr result = 0;
    CUgraph graph = nullptr;
    PLAIN(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CALL(cuMemAllocAsync, 11020, &scratch, 8 * mebibyte, stream);
    CALL(cuMemAllocAsync, 11020, &result, mebibyte, stream);
    stepleak_step();  // Reads the gauges, which must not spoil the capture.
    CALL(cuMemFreeAsync, 11020, scratch, stream);
    PLAIN(cuStreamEndCapture(stream, &graph));
    stepleak_mark("captured");
    launch(graph, stream, 3);
    stepleak_mark("launched");

    CUgraphNode node = nullptr;
    CUDA_MEM_ALLOC_NODE_PARAMS memory{};
    memory.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    memory.poolProps.location = first_device;
    memory.bytesize = 2 * mebibyte;
    CUgraphNodeParams free_result{};
    free_result.type = CU_GRAPH_NODE_TYPE_MEM_FREE;
    free_result.free.dptr = result;
    PLAIN(cuGraphCreate(&graph, 0));
    CALL(cuGraphAddMemAllocNode, 11040, &node, graph, nullptr, 0, &memory);
    CALL(cuGraphAddNode_v2, 12030, &node, graph, nullptr, nullptr, 0, &free_result);
    launch(graph, stream, 1);
    stepleak_mark("nodes launched");
    CALL(cuMemFree_v2, 3020, memory.dptr);
    stepleak_mark("graphs freed");
}

void imports_and_second_device() {
    CUipcMemHandle shared{};
    shared.reserved[CU_IPC_HANDLE_SIZE - 1] = 6;
    CUdeviceptr address = 0;
    for (int turn = 0; turn < 2; ++turn) CALL(cuIpcOpenMemHandle_v2, 11000, &address, shared, 1);
    CALL(cuIpcCloseMemHandle, 4010, address);
    stepleak_mark("opened twice, closed once");
    CALL(cuIpcCloseMemHandle, 4010, address);

    CUmemGenericAllocationHandle handle = 0;
    CALL(cuMemImportFromShareableHandle, 10020, &handle, nullptr, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    PLAIN(cuMemAddressReserve(&address, 4 * mebibyte, 0, 0, 0));
    CALL(cuMemMap, 10020, address, 4 * mebibyte, 0, handle, 0);
    CALL(cuMemRelease, 10020, handle);
    stepleak_mark("imported and mapped");
    CALL(cuMemUnmap, 10020, address, 4 * mebibyte);

    CUcontext second = nullptr;
    for (int turn = 0; turn < 2; ++turn) CALL(cuDevicePrimaryCtxRetain, 7000, &second, 1);
    PLAIN(cuCtxSetCurrent(second));
    CALL(cuMemAlloc_v2, 3020, &address, 5 * mebibyte);
    CALL(cuDevicePrimaryCtxRelease_v2, 11000, 1);
    stepleak_mark("second device");
    CALL(cuDevicePrimaryCtxRelease_v2, 11000, 1);
    stepleak_mark("second device released");
}

void contexts(CUcontext primary, CUstream stream) {
    CUdeviceptr address = 0;
    void* host = nullptr;
    PLAIN(cuCtxSetCurrent(primary));
    CALL(cuMemAlloc_v2, 3020, &address, mebibyte);
    CALL(cuMemAllocAsync, 11020, &address, 2 * mebibyte, stream);
    CUcontext own = nullptr;
    PLAIN(cuCtxCreate_v4(&own, nullptr, 0, 0));
    CALL(cuMemAlloc_v2, 3020, &address, 4 * mebibyte);
    CALL(cuMemHostAlloc, 2020, &host, mebibyte, 0);
    stepleak_mark("two contexts");
    CALL(cuCtxDestroy_v2, 4000, own);
    stepleak_mark("context destroyed");
    CALL(cuDevicePrimaryCtxReset, 7000, 0);
    stepleak_mark("primary context reset");
}

}  // namespace

int main(int count, char** arguments) {
    route = arguments[1];
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
#ifdef WITH_RUNTIME
    cudaFree(nullptr);
#endif
    CUcontext primary = nullptr;
    CUstream stream = nullptr;
    PLAIN(cuInit(0));
    PLAIN(cuDevicePrimaryCtxRetain(&primary, 0));
    PLAIN(cuCtxSetCurrent(primary));
    PLAIN(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    linear_memory();
    host_memory();
    pooled_memory(stream);
    virtual_memory();
    arrays();
    graph_memory(stream);
    if (count > 2) imports_and_second_device();
    contexts(primary, stream);
}

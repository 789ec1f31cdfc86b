// Every hooked function of the driver and of NCCL. The exported symbols, the answers of dlsym and
// cuGetProcAddress, and CUPTI's callbacks all come from these rows.
#pragma once

// X(symbol, version, timing, handler). The version is the lowest for which cuGetProcAddress gives that symbol
// when it is asked for the name without _vN and _ptsz. A release is handled before the call, since another
// thread may be given the same address as soon as it returns. The handler of an `around` row runs
// both before and after.
// clang-format off
#define STEPLEAK_DRIVER_HOOKS(X)                                                    \
    X(cuGetProcAddress,                  11030, lookup, on_get_proc_address)        \
    X(cuGetProcAddress_v2,               12000, lookup, on_get_proc_address_v2)     \
    X(cuMemAlloc_v2,                      3020, after,  on_alloc)                   \
    X(cuMemAllocPitch_v2,                 3020, after,  on_alloc_pitch)             \
    X(cuMemAllocManaged,                  6000, after,  on_alloc_managed)           \
    X(cuMemFree_v2,                       3020, before, on_free)                    \
    X(cuMemAllocHost_v2,                  3020, after,  on_alloc_host)              \
    X(cuMemHostAlloc,                     2020, after,  on_host_alloc)              \
    X(cuMemFreeHost,                      2000, before, on_free_host)               \
    X(cuMemHostRegister,                  4000, after,  on_host_register)           \
    X(cuMemHostRegister_v2,               6050, after,  on_host_register)           \
    X(cuMemHostUnregister,                4000, before, on_host_unregister)         \
    X(cuMemAllocAsync,                   11020, after,  on_alloc_async)             \
    X(cuMemAllocAsync_ptsz,              11020, after,  on_alloc_async)             \
    X(cuMemAllocFromPoolAsync,           11020, after,  on_alloc_from_pool)         \
    X(cuMemAllocFromPoolAsync_ptsz,      11020, after,  on_alloc_from_pool)         \
    X(cuMemFreeAsync,                    11020, before, on_free_async)              \
    X(cuMemFreeAsync_ptsz,               11020, before, on_free_async)              \
    X(cuMemPoolDestroy,                  11020, before, on_pool_destroy)            \
    X(cuMemPoolImportPointer,            11020, after,  on_pool_import)             \
    X(cuMemCreate,                       10020, after,  on_create_physical)         \
    X(cuMemImportFromShareableHandle,    10020, after,  on_import_physical)         \
    X(cuMemRetainAllocationHandle,       11000, after,  on_retain_physical)         \
    X(cuMemRelease,                      10020, before, on_release_physical)        \
    X(cuMemMap,                          10020, after,  on_map)                     \
    X(cuMemUnmap,                        10020, before, on_unmap)                   \
    X(cuArrayCreate_v2,                   3020, after,  on_array_create)            \
    X(cuArray3DCreate_v2,                 3020, after,  on_array_3d_create)         \
    X(cuMipmappedArrayCreate,             5000, after,  on_mipmap_create)           \
    X(cuArrayDestroy,                     2000, before, on_array_destroy)           \
    X(cuMipmappedArrayDestroy,            5000, before, on_mipmap_destroy)          \
    X(cuGraphAddMemAllocNode,            11040, after,  on_add_alloc_node)          \
    X(cuGraphAddMemFreeNode,             11040, after,  on_add_free_node)           \
    X(cuGraphAddNode,                    12020, after,  on_add_node)                \
    X(cuGraphAddNode_v2,                 12030, after,  on_add_node_v2)             \
    X(cuGraphAddNode_v3,                 13040, after,  on_add_node_v2)             \
    X(cuGraphInstantiate,                10000, around, on_instantiate_with_log)    \
    X(cuGraphInstantiate_v2,             11000, around, on_instantiate_with_log)    \
    X(cuGraphInstantiateWithFlags,       11040, around, on_instantiate_with_flags)  \
    X(cuGraphInstantiateWithParams,      12000, around, on_instantiate_with_params) \
    X(cuGraphInstantiateWithParams_ptsz, 12000, around, on_instantiate_with_params) \
    X(cuGraphLaunch,                     10000, around, on_graph_launch)            \
    X(cuGraphLaunch_ptsz,                10000, around, on_graph_launch)            \
    X(cuGraphUpload,                     11010, around, on_graph_upload)            \
    X(cuGraphUpload_ptsz,                11010, around, on_graph_upload)            \
    X(cuGraphDestroy,                    10000, before, on_graph_destroy)           \
    X(cuGraphExecDestroy,                10000, before, on_graph_exec_destroy)      \
    X(cuStreamBeginCapture_v2,           10010, after,  on_begin_capture)           \
    X(cuStreamBeginCapture_v2_ptsz,      10010, after,  on_begin_capture)           \
    X(cuStreamBeginCaptureToGraph,       12030, after,  on_begin_capture_to_graph)  \
    X(cuStreamBeginCaptureToGraph_ptsz,  12030, after,  on_begin_capture_to_graph)  \
    X(cuStreamEndCapture,                10000, after,  on_end_capture)             \
    X(cuStreamEndCapture_ptsz,           10000, after,  on_end_capture)             \
    X(cuModuleLoad,                       2000, around, on_module_load)             \
    X(cuModuleLoadData,                   2000, around, on_module_load_data)        \
    X(cuModuleLoadDataEx,                 2010, around, on_module_load_data_ex)     \
    X(cuModuleLoadFatBinary,              2000, around, on_module_load_data)        \
    X(cuModuleGetFunction,                2000, around, on_module_get_function)     \
    X(cuModuleGetGlobal_v2,               3020, around, on_module_get_global)       \
    X(cuFuncLoad,                        12040, around, on_function_load)           \
    X(cuModuleUnload,                     2000, before, on_module_unload)           \
    X(cuLibraryLoadData,                 12000, around, on_library_load_data)       \
    X(cuLibraryLoadFromFile,             12000, around, on_library_load_file)       \
    X(cuLibraryGetModule,                12000, around, on_library_get_module)      \
    X(cuLibraryGetGlobal,                12000, around, on_library_get_global)      \
    X(cuKernelGetFunction,               12000, around, on_kernel_get_function)     \
    X(cuLibraryUnload,                   12000, before, on_library_unload)          \
    X(cuIpcOpenMemHandle,                 4010, after,  on_ipc_open)                \
    X(cuIpcOpenMemHandle_v2,             11000, after,  on_ipc_open)                \
    X(cuIpcCloseMemHandle,                4010, before, on_free)                    \
    X(cuExternalMemoryGetMappedBuffer,   10000, after,  on_map_external)            \
    X(cuCtxDestroy,                       2000, after,  on_context_destroy)         \
    X(cuCtxDestroy_v2,                    4000, after,  on_context_destroy)         \
    X(cuDevicePrimaryCtxRetain,           7000, after,  on_primary_retain)          \
    X(cuDevicePrimaryCtxRelease,          7000, after,  on_primary_release)         \
    X(cuDevicePrimaryCtxRelease_v2,      11000, after,  on_primary_release)         \
    X(cuDevicePrimaryCtxReset,            7000, after,  on_primary_reset)           \
    X(cuDevicePrimaryCtxReset_v2,        11000, after,  on_primary_reset)

// NCCL's memory, that of ncclMemAlloc too, is seen at the driver. These rows only follow communicators.
#define STEPLEAK_NCCL_HOOKS(X)                                                      \
    X(ncclCommInitRank,                      0, after,  on_comm_init_rank)          \
    X(ncclCommInitRankConfig,                0, after,  on_comm_init_rank_config)   \
    X(ncclCommInitRankScalable,              0, after,  on_comm_init_rank_scalable) \
    X(ncclCommInitAll,                       0, after,  on_comm_init_all)           \
    X(ncclCommSplit,                         0, after,  on_comm_split)              \
    X(ncclCommShrink,                        0, after,  on_comm_shrink)             \
    X(ncclCommGrow,                          0, after,  on_comm_grow)               \
    X(ncclCommDestroy,                       0, before, on_comm_end)                \
    X(ncclCommAbort,                         0, before, on_comm_end)
// clang-format on

// A libnccl.so.2. A communicator takes 8 MiB of device memory, 1 MiB pinned, 256 KiB shared and 64 KiB of
// heap, the last two on a thread of its own.
#include "fake_driver.hpp"
// After fake_driver.hpp, which decides how cuda.h is read.
#include <nccl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <thread>

struct ncclComm {
    void* device;
    void* pinned;
    void* shared;
    void* heap;
};

namespace {

constexpr std::size_t buffer_size = 8 * mebibyte;
constexpr std::size_t shared_size = mebibyte / 4;

ncclComm_t make_communicator() {
    auto* communicator = new ncclComm{};
    ncclMemAlloc(&communicator->device, buffer_size);
    cuMemHostAlloc(&communicator->pinned, mebibyte, 0);
    std::thread([&] {
        communicator->shared =
            mmap(nullptr, shared_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        communicator->heap = std::malloc(mebibyte / 16);
    }).join();
    return communicator;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclMemAlloc(void** buffer, std::size_t size) {
    CUmemAllocationProp properties{};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    cuMemCreate(&handle, size, &properties, 0);
    cuMemAddressReserve(&address, size, 0, 0, 0);
    cuMemMap(address, size, 0, handle, 0);
    *buffer = reinterpret_cast<void*>(address);
    return ncclSuccess;
}

ncclResult_t ncclMemFree(void* buffer) {
    CUmemGenericAllocationHandle handle = 0;
    cuMemRetainAllocationHandle(&handle, buffer);
    cuMemRelease(handle);
    cuMemUnmap(reinterpret_cast<CUdeviceptr>(buffer), buffer_size);
    cuMemRelease(handle);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
    if (ranks != 4 || id.internal[127] != 'z' || rank != 3 || config != nullptr) return ncclInvalidArgument;
    *made = make_communicator();
    return ncclSuccess;
}

// With a configuration it does not block, and leaves `made` to be filled later.
ncclResult_t ncclCommSplit(ncclComm_t, int colour, int, ncclComm_t* made, ncclConfig_t* config) {
    *made = colour == NCCL_SPLIT_NOCOLOR || config != nullptr ? nullptr : make_communicator();
    return config != nullptr ? ncclInProgress : ncclSuccess;
}

extern "C" void fake_finish_split(ncclComm_t* made) { *made = make_communicator(); }

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
    ncclMemFree(communicator->device);
    cuMemFreeHost(communicator->pinned);
    munmap(communicator->shared, shared_size);
    std::free(communicator->heap);
    delete communicator;
    return ncclSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

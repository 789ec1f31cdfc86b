// A libnvidia-ml.so.1 for the fake driver. FAKE_NVML_STRANGERS adds a process and hides this one's id, as a
// container on a shared GPU does. FAKE_NVML_MPS makes it a client of an MPS server.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "fake_driver.hpp"

struct nvmlDevice_st {
    int device;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
nvmlReturn_t nvmlInitWithFlags(unsigned) { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* handle) {
    const bool is_first = std::string_view(uuid) == "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0";
    if (!is_first && std::string_view(uuid) != "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1")
        return NVML_ERROR_NOT_FOUND;
    *handle = new nvmlDevice_st{is_first ? 0 : 1};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t* memory) {
    const std::size_t used = fake_used_bytes(handle->device);
    *memory = {fake_capacity, fake_capacity - used, used};
    return NVML_SUCCESS;
}

// NOLINTBEGIN(concurrency-mt-unsafe)
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t handle, unsigned* count,
                                                     nvmlProcessInfo_v2_t* list) {
    const bool hidden = std::getenv("FAKE_NVML_STRANGERS") != nullptr;
    list[0] = {0x7ffffff0, mebibyte, 0, 0};
    list[1] = {hidden ? 0x7ffffff1 : static_cast<unsigned>(getpid()), fake_used_bytes(handle->device), 0, 0};
    *count = std::getenv("FAKE_NVML_MPS") != nullptr ? 1 : 2;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t handle, unsigned* count,
                                                        nvmlProcessInfo_v2_t* list) {
    list[0] = {static_cast<unsigned>(getpid()), fake_used_bytes(handle->device), 0, 0};
    *count = std::getenv("FAKE_NVML_MPS") != nullptr ? 1 : 0;
    return NVML_SUCCESS;
}
// NOLINTEND(concurrency-mt-unsafe)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

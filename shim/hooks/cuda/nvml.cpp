#include "hooks/cuda/nvml.hpp"

#include <nvml.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/system.hpp"
#include "base/vector.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/driver.hpp"
#include "hooks/cuda/library.hpp"

namespace stepleak::shim::cuda {
namespace {

#define QUERIES(X)               \
    X(nvmlInitWithFlags)         \
    X(nvmlDeviceGetHandleByUUID) \
    X(nvmlDeviceGetMemoryInfo)   \
    X(nvmlDeviceGetComputeRunningProcesses_v3)

constinit struct {
    QUERIES(STEPLEAK_DECLARE_IMPORT)
} nvml;

enum class State : std::uint8_t { untried, ready, absent };
constinit State state = State::untried;
constinit std::array<nvmlDevice_t, max_devices> handles{};

bool start_nvml() {
    if (state == State::untried) {
        if (void* library = open_library("libnvidia-ml.so.1")) {
#define IMPORT(name) nvml.name.find(library, #name);
            QUERIES(IMPORT)
#undef IMPORT
        }
        state = nvml.nvmlInitWithFlags(0) ? State::ready : State::absent;
    }
    return state == State::ready;
}

// NVML numbers devices in its own way, and ignores CUDA_VISIBLE_DEVICES.
nvmlDevice_t find_by_uuid(std::string_view prefix, const CUuuid& uuid) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> text{};
    char* end = std::ranges::copy(prefix, text.data()).out;
    for (std::size_t index = 0; index < sizeof uuid.bytes; ++index) {
        if (index == 4 || index == 6 || index == 8 || index == 10) *end++ = '-';
        const auto byte = static_cast<unsigned char>(uuid.bytes[index]);
        *end++ = digits[byte >> 4];
        *end++ = digits[byte & 15];
    }
    nvmlDevice_t handle = nullptr;
    return nvml.nvmlDeviceGetHandleByUUID(text.data(), &handle) ? handle : nullptr;
}

nvmlDevice_t handle_of(int device) {
    nvmlDevice_t& handle = handles[static_cast<std::size_t>(device)];
    if (handle != nullptr) return handle;
    if (const std::optional<CUuuid> uuid = uuid_of(device)) {
        handle = find_by_uuid("GPU-", *uuid);
        if (handle == nullptr) handle = find_by_uuid("MIG-", *uuid);
    }
    return handle;
}

std::optional<std::int64_t> own_share(nvmlDevice_t handle) {
    unsigned count = 256;
    Scoped<Vector<nvmlProcessInfo_t>> processes;
    if (!processes.resize(count) ||
        !nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, &count, processes.data())) {
        return std::nullopt;
    }
    processes.truncate(count);
    const auto pid = static_cast<unsigned>(system_call(SYS_getpid));
    // In a container NVML may give the host's process ids. A device's only process is this one all the same.
    if (count > 1 && std::ranges::count(processes, pid, &nvmlProcessInfo_t::pid) != 1) return std::nullopt;
    const nvmlProcessInfo_t* own =
        count == 1 ? processes.begin() : std::ranges::find(processes, pid, &nvmlProcessInfo_t::pid);
    if (own == processes.end()) return std::nullopt;
    const auto bytes = static_cast<std::int64_t>(own->usedGpuMemory);  // -1 stands for not available.
    return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace

DeviceUse read_device_use(const Inside&, int device) {
    nvmlDevice_t handle = start_nvml() ? handle_of(device) : nullptr;
    nvmlMemory_t memory{};
    if (handle == nullptr || !nvml.nvmlDeviceGetMemoryInfo(handle, &memory)) return {};
    return {own_share(handle), static_cast<std::int64_t>(memory.used),
            static_cast<std::int64_t>(memory.total)};
}

void forget_nvml() {
    state = State::untried;
    handles = {};
}

}  // namespace stepleak::shim::cuda

// The blocks of PyTorch's CUDA cache, from the reports that it makes for its profiler whether that is on or
// not. Both come with the cache's mutex held.
#include <link.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/symbols.hpp"
#include "ledger/tensor_peaks.hpp"
#include "recorder/polling.hpp"
#include "recorder/recorder.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"
#include "stacks/modules.hpp"

namespace stepleak::shim::cuda {
namespace {

// c10::Device
struct TorchDevice {
    std::int8_t type;
    std::int8_t index;

    [[nodiscard]] bool is_cuda() const { return type == 1; }
};

constinit Next<void(void*, std::int64_t, std::size_t, std::size_t, TorchDevice)> next_report_usage(
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", "libc10");
constinit Next<void(std::int64_t, std::size_t, std::size_t, TorchDevice)> next_report_out_of_memory(
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", "libc10");

// The one function of libtorch_cuda that takes memory for a tensor. Empty if that is not known.
AddressRange resizing_code() {
    static constinit std::atomic<bool> is_asked = false;
    static constinit std::atomic<Address> start = 0;
    static constinit std::atomic<Address> end = 0;
    if (!is_asked.load(std::memory_order_relaxed) && !is_asked.exchange(true)) {
        void* code =
            find_symbol_of("libtorch_cuda", "_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm");
        Dl_info info{};
        void* symbol = nullptr;
        if (code != nullptr && dladdr1(code, &info, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr) {
            start = address_of(code);
            end = address_of(code) + static_cast<const ElfW(Sym)*>(symbol)->st_size;
        }
    }
    const Address known_end = end;
    return {known_end != 0 ? start.load() : 0, known_end};
}

// Other libraries make the storages of tensors. What libtorch_cuda asks the cache for itself is a workspace.
bool asks_for_workspace(const Locked& locked, StackId stack, AddressRange resizing) {
    for (; stack != StackId::none && resizing.end != 0; stack = node_of(locked, stack).outer) {
        const Frame frame = frame_of(locked, node_of(locked, stack).frame);
        if (frame.kind != FrameKind::native || frame.a == 0) break;
        const Module module = module_of(locked, static_cast<ModuleId>(frame.a));
        if (module.range.contains(resizing.start)) return !resizing.contains(module.bias + frame.b);
        if (string_of(locked, module.path).find("/libc10") == std::string_view::npos) break;
    }
    return false;
}

void remove_tensor(const Locked& locked, Address address, int device) {
    const std::optional<LiveBlock> block = remove_block(locked, built_in_pool("cuda_tensor"), address);
    if (!block) return;
    tensor_peaks.note(locked, block->site, {-static_cast<std::int64_t>(block->size), -1});
    occupy(locked, device, address, block->size, -1);
}

void add_tensor(const Locked& locked, SiteId site, Address address, std::size_t size, int device) {
    const bool needs_segment = !lies_in_segments(locked, address, size);
    // The first block of a new segment starts where the segment does.
    if (needs_segment && !adopt_allocation(locked, address)) adopt_mappings(locked, address, size);
    remove_tensor(locked, address, device);
    add_block(locked, site, address, size);
    tensor_peaks.note(locked, site, {static_cast<std::int64_t>(size), 1});
    occupy(locked, device, address, size, 1);
    if (!needs_segment) return;
    if (const CaptureId capture = capture_under_way(locked, device); capture != CaptureId::none)
        make_segments_private(locked, address, size, site, capture);
}

void record_usage(Address address, std::int64_t change, std::size_t allocated, std::size_t reserved,
                  int device) {
    const Inside inside;
    if (!inside || address == 0) return;
    connect_to_driver(inside);
    const SiteId site =
        change > 0 ? current_site(inside, Pool(built_in_pool("cuda_tensor"), device)) : SiteId::none;
    const AddressRange resizing = resizing_code();
    if (const Locked locked; locked) {
        if (Site* entry = site != SiteId::none ? &sites(locked)[site] : nullptr;
            entry != nullptr && entry->looks == 0)
            entry->is_workspace = asks_for_workspace(locked, entry->stack, resizing);
        if (change > 0) {
            add_tensor(locked, site, address, static_cast<std::size_t>(change), device);
        } else {
            remove_tensor(locked, address, device);
        }
        DeviceTotals& totals = totals_of(locked, device);
        totals.has_torch_cache = true;
        totals.torch_allocated = static_cast<std::int64_t>(allocated);
        if (is_attached)
            totals.cached_earlier = static_cast<std::int64_t>(reserved - allocated) - totals.cached;
    }
    if (change > 0) {
        poll_device_gauges(inside);
        poll_clock(inside);
    }
}

void record_refusal(std::size_t size, int device) {
    const Inside inside;
    if (!inside) return;
    connect_to_driver(inside);
    const Owner owner{current_site(inside, Pool(built_in_pool("cuda_tensor"), device)),
                      built_in_pool("cuda_tensor"), device};
    record_out_of_memory(inside, format::Refuser::torch, owner, size);
}

}  // namespace

STEPLEAK_EXPORT void hook_report_memory_usage(void* block, std::int64_t change, std::size_t allocated,
                                              std::size_t reserved, TorchDevice device) {
    if (device.is_cuda())
        record_usage(reinterpret_cast<Address>(block), change, allocated, reserved, device.index);
    if (auto* next = next_report_usage.get()) next(block, change, allocated, reserved, device);
}
STEPLEAK_INTERPOSE(hook_report_memory_usage, _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE);

STEPLEAK_EXPORT void hook_report_out_of_memory(std::int64_t size, std::size_t allocated, std::size_t reserved,
                                               TorchDevice device) {
    if (device.is_cuda()) record_refusal(static_cast<std::size_t>(size), device.index);
    if (auto* next = next_report_out_of_memory.get()) next(size, allocated, reserved, device);
}
STEPLEAK_INTERPOSE(hook_report_out_of_memory, _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE);

}  // namespace stepleak::shim::cuda

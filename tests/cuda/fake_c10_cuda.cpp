// A libc10_cuda.so with the driver calls and reports of PyTorch's four allocators. The two caches work in
// pieces of 20 MiB, and never use a piece again once they have gone on to the next.
#include <algorithm>
#include <map>
#include <string>

#include "fake_c10.hpp"
#include "fake_driver.hpp"

namespace {

constexpr std::size_t piece_size = 20 * mebibyte;
constexpr c10::Device device{1, 0};

std::string mode = "native";
std::map<CUdeviceptr, std::size_t> tensors;
std::map<CUdeviceptr, std::size_t> segments;
std::size_t allocated = 0;
std::size_t reserved = 0;
CUdeviceptr next = 0;
CUdeviceptr end = 0;

bool add_segment(std::size_t size) {
    size = std::max(size, piece_size);
    CUdeviceptr start = 0;
    if (cuMemAlloc_v2(&start, size) != CUDA_SUCCESS) return false;
    reserved += segments[next = start] = size;
    end = start + size;
    return true;
}

bool expand(std::size_t size) {
    if (end == 0 && cuMemAddressReserve(&end, 64 * fake_capacity, 0, 0, 0) == CUDA_SUCCESS) next = end;
    CUmemAllocationProp properties{};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    for (CUmemGenericAllocationHandle handle = 0; next + size > end; end += piece_size) {
        if (cuMemCreate(&handle, piece_size, &properties, 0) != CUDA_SUCCESS) return false;
        cuMemMap(end, piece_size, 0, handle, 0);
        cuMemRelease(handle);
        reserved += segments[end] = piece_size;
    }
    return true;
}

bool make_room(std::size_t size) {
    return next + size <= end || (mode == "native" ? add_segment(size) : expand(size));
}

}  // namespace

extern "C" {

void set_allocator(const char* name) { mode = name; }
std::size_t memory_allocated() { return allocated; }
std::size_t memory_reserved() { return reserved; }

void empty_cache() {
    std::erase_if(segments, [](const auto& segment) {
        const auto [start, size] = segment;
        const auto overlaps = [&](const auto& tensor) {
            return tensor.first < segment.first + segment.second &&
                   tensor.first + tensor.second > segment.first;
        };
        if (std::ranges::any_of(tensors, overlaps)) return false;
        mode == "native" ? cuMemFree_v2(start) : cuMemUnmap(start, size);
        reserved -= size;
        if (start + size == end) next = end;
        return true;
    });
}

CUdeviceptr tensor_allocate(std::size_t size) {
    CUdeviceptr address = 0;
    const bool caches = mode == "native" || mode == "expandable";
    if (!caches) {
        if ((mode == "async" ? cuMemAllocAsync(&address, size, nullptr) : cuMemAlloc_v2(&address, size)) != 0)
            return 0;
    } else if (make_room(size) || (empty_cache(), make_room(size))) {
        address = next;
        next += size;
    } else {
        c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(size), allocated, reserved, device);
        return 0;
    }
    allocated += tensors[address] = size;
    if (caches) {
        c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), static_cast<std::int64_t>(size),
                                         allocated, reserved, device);
    }
    return address;
}

void tensor_free(CUdeviceptr address) {
    const std::size_t size = tensors.extract(address).mapped();
    allocated -= size;
    if (mode == "async") {
        cuMemFreeAsync(address, nullptr);
    } else if (mode == "uncached") {
        cuMemFree_v2(address);
    } else {
        c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), -static_cast<std::int64_t>(size),
                                         allocated, reserved, device);
    }
}
}

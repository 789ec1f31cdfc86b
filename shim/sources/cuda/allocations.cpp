// Memory that one call acquires and one releases: device, managed, pinned and imported memory, and arrays.
// The end of its context releases it too.
#include <algorithm>
#include <array>
#include <atomic>

#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"

namespace stepleak::shim::cuda {
namespace {

void record_device(const Call& call, const CUdeviceptr* address, std::size_t size, Kind kind) {
    const int device = current_device();
    if (call.acquired(size, device)) acquire(call.inside, *address, size, kind, device);
}

void record_pinned(const Call& call, void* const* address, std::size_t size) {
    if (!call.acquired(size, host_device)) return;
    acquire(call.inside, reinterpret_cast<Address>(*address), size, Kind::pinned, host_device);
}

bool is_between(CUarray_format format, CUarray_format first, CUarray_format last) {
    return format >= first && format <= last;
}

std::size_t element_bits(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
    const CUarray_format format = shape.Format;
    if (is_between(format, CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB) ||
        is_between(format, CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM)) {
        return 4;
    }
    if (is_between(format, CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB)) return 8;
    if (format == CU_AD_FORMAT_NV12) return 12;

    std::size_t channel_bits = 8;
    if (format == CU_AD_FORMAT_FLOAT || format == CU_AD_FORMAT_UNSIGNED_INT32 ||
        format == CU_AD_FORMAT_SIGNED_INT32) {
        channel_bits = 32;
    } else if (format == CU_AD_FORMAT_HALF || format == CU_AD_FORMAT_UNSIGNED_INT16 ||
               format == CU_AD_FORMAT_SIGNED_INT16 ||
               is_between(format, CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4) ||
               is_between(format, CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4)) {
        channel_bits = 16;
    }
    return channel_bits * shape.NumChannels;
}

// The size of the elements. The driver does not tell how much it pads them.
std::size_t array_size(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
    // These get their memory from cuMemCreate.
    if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
    const bool has_layers = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
    std::size_t elements = 0;
    for (unsigned level = 0; level < std::clamp(levels, 1U, 64U); ++level) {
        const auto shrunk = [&](std::size_t extent) { return std::max<std::size_t>(extent >> level, 1); };
        const std::size_t layer = shrunk(shape.Width) * shrunk(shape.Height);
        elements += layer * (has_layers ? shape.Depth : shrunk(shape.Depth));
        if (layer == 1 && (has_layers || shrunk(shape.Depth) == 1)) break;
    }
    return elements * element_bits(shape) / 8;
}

template <typename Handle>
void record_array(const Call& call, const Handle* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                  unsigned levels) {
    if (shape == nullptr) return;
    const std::size_t size = array_size(*shape, levels);
    const int device = current_device();
    if (!call.acquired(size, device)) return;
    acquire(call.inside, reinterpret_cast<Address>(*array), size, Kind::array, device);
}

constinit std::array<std::atomic<CUcontext>, max_devices> primary_contexts{};

bool is_listed(CUdevice device) { return device >= 0 && device < max_devices; }

}  // namespace

void on_alloc(const Call& call, CUdeviceptr* address, std::size_t size) {
    record_device(call, address, size, Kind::device);
}

void on_alloc_pitch(const Call& call, CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                    std::size_t height, unsigned) {
    record_device(call, address, (call.succeeded() ? *pitch : width) * height, Kind::device);
}

void on_alloc_managed(const Call& call, CUdeviceptr* address, std::size_t size, unsigned) {
    record_device(call, address, size, Kind::managed);
}

void on_free(const Call& call, CUdeviceptr address) { call.released = release(address); }

void on_alloc_host(const Call& call, void** address, std::size_t size) { record_pinned(call, address, size); }

void on_host_alloc(const Call& call, void** address, std::size_t size, unsigned) {
    record_pinned(call, address, size);
}

void on_host_register(const Call& call, void* address, std::size_t size, unsigned) {
    record_pinned(call, &address, size);
}

void on_free_host(const Call& call, void* address) {
    call.released = release(reinterpret_cast<Address>(address));
}

void on_host_unregister(const Call& call, void* address) {
    on_free_host(call, address);
    if (const Locked locked; locked) take_back_host_range(locked, reinterpret_cast<Address>(address));
}

// An import that stays open keeps the memory alive after its owner has freed it, so it counts here too.
void on_ipc_open(const Call& call, CUdeviceptr* address, CUipcMemHandle, unsigned) {
    if (call.succeeded()) record_device(call, address, size_at(*address), Kind::imported);
}

void on_map_external(const Call& call, CUdeviceptr* address, CUexternalMemory,
                     const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
    if (call.succeeded()) record_device(call, address, buffer->size, Kind::imported);
}

void on_array_create(const Call& call, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
    if (shape == nullptr) return;
    const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0};
    record_array(call, array, &flat, 1);
}

void on_array_3d_create(const Call& call, CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
    record_array(call, array, shape, 1);
}

void on_mipmap_create(const Call& call, CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels) {
    record_array(call, array, shape, levels);
}

void on_array_destroy(const Call& call, CUarray array) {
    call.released = release(reinterpret_cast<Address>(array));
}

void on_mipmap_destroy(const Call& call, CUmipmappedArray array) {
    call.released = release(reinterpret_cast<Address>(array));
}

void on_context_destroy(const Call& call, CUcontext context) {
    if (!call.succeeded()) return;
    const Locked locked;
    if (!locked) return;
    remove_allocations_of(locked, context);
    release_driver_memory_of(locked, context);
    end_captures_of(locked, context);
}

void on_primary_retain(const Call& call, CUcontext* context, CUdevice device) {
    if (call.succeeded() && is_listed(device)) primary_contexts[static_cast<std::size_t>(device)] = *context;
}

void on_primary_release(const Call& call, CUdevice device) {
    if (call.succeeded() && !is_primary_context_active(device)) on_primary_reset(call, device);
}

void on_primary_reset(const Call& call, CUdevice device) {
    if (is_listed(device)) on_context_destroy(call, primary_contexts[static_cast<std::size_t>(device)]);
}

}  // namespace stepleak::shim::cuda

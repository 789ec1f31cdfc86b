// Arrays are counted at the size of their elements. The driver does not tell how much it pads them.
#include <algorithm>

#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {
namespace {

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
    acquire(call.inside, reinterpret_cast<std::uintptr_t>(*array), size, Kind::array, device);
}

}  // namespace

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
    call.released = release(reinterpret_cast<std::uintptr_t>(array));
}

void on_mipmap_destroy(const Call& call, CUmipmappedArray array) {
    call.released = release(reinterpret_cast<std::uintptr_t>(array));
}

}  // namespace stepleak::shim::cuda

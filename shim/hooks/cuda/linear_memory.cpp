// Device, managed, pinned and imported memory that one call acquires and one releases.
#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {
namespace {

void record_device(const Call& call, const CUdeviceptr* address, std::size_t size, Kind kind) {
    const int device = current_device();
    if (call.acquired(size, device)) acquire(call.inside, *address, size, kind, device);
}

void record_pinned(const Call& call, void* const* address, std::size_t size) {
    if (!call.acquired(size, host_device)) return;
    acquire(call.inside, reinterpret_cast<std::uintptr_t>(*address), size, Kind::pinned, host_device);
}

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
    call.released = release(reinterpret_cast<std::uintptr_t>(address));
}

void on_host_unregister(const Call& call, void* address) {
    on_free_host(call, address);
    if (const Locked locked; locked) reclaim_host_range(locked, reinterpret_cast<std::uintptr_t>(address));
}

// An import that stays open keeps the memory alive after its owner has freed it, so it counts here too.
void on_ipc_open(const Call& call, CUdeviceptr* address, CUipcMemHandle, unsigned) {
    if (call.succeeded()) record_device(call, address, size_at(*address), Kind::imported);
}

void on_map_external(const Call& call, CUdeviceptr* address, CUexternalMemory,
                     const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
    if (call.succeeded()) record_device(call, address, buffer->size, Kind::imported);
}

}  // namespace stepleak::shim::cuda

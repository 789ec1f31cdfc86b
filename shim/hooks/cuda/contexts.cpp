// The end of a context frees its allocations, except for stream-ordered and virtual memory.
#include <array>
#include <atomic>

#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit std::array<std::atomic<CUcontext>, max_devices> primary_contexts{};

bool is_listed(CUdevice device) { return device >= 0 && device < max_devices; }

}  // namespace

void on_context_destroy(const Call& call, CUcontext context) {
    if (!call.succeeded()) return;
    if (const Locked locked; locked) remove_allocations_of(locked, context);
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

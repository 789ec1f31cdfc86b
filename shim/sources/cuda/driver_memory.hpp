// The device memory that the driver takes for itself, for modules, libraries and executable graphs. No call
// tells its size, so it is the fall in the device's free memory over a call, less what the shim saw taken.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "sources/cuda/driver.hpp"

namespace stepleak::shim::cuda {

struct Call;

// The figure from before a call. It is void without a context.
struct Measurement {
    CUcontext context = nullptr;
    int device = 0;
    std::int64_t untracked = 0;
};

// Both are for the handler of an `around` row, which calls one of them before the call and after it.
// `made` is where the call puts its new module, library or executable graph.
void measure_creation(const Call&, const void* made);
// An executable may take more at its first launch or upload.
void measure_first_launch(const Call&, CUgraphExec executable);

// `holder` is a module, library or executable graph that ends.
void release_driver_memory(const Locked&, const void* holder);
void release_driver_memory_of(const Locked&, CUcontext context);

void forget_driver_memory();

}  // namespace stepleak::shim::cuda

// What the fake libcuda.so.1 offers beyond the driver's API, to the other fakes and to test programs.
#pragma once

#define __CUDA_API_VERSION_INTERNAL  // NOLINT(*-reserved-identifier): declares functions by their exported
                                     // names.
#include <cuda.h>

#include <cstddef>

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;
inline constexpr std::size_t fake_capacity = 1024 * mebibyte;
inline constexpr std::size_t fake_context_size = 100 * mebibyte;

extern "C" {

// `result` is null before the call.
using FakeTracer = void (*)(unsigned callback, const void* parameters, CUresult* result);
void fake_set_tracer(FakeTracer tracer);

std::size_t fake_used_bytes(int device);

// The device memory that is taken with the next module, library or executable graph.
struct FakeLoad {
    std::size_t at_once;
    std::size_t when_used;
    std::size_t by_another_process;
    void (*meanwhile)();
};
void fake_plan_load(FakeLoad sizes);

// The calls of cuMemGetInfo so far.
std::size_t fake_questions_about_room();

// What the caller of cuGetProcAddress now holds where it asked for the function, or null if none has.
void* fake_stored_function(const char* name, int version, cuuint64_t flags);
}

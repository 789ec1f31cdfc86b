// Keeps a tensor and a block from the driver in each step, until its input ends. Like CUDA's runtime, it asks
// for the driver's function once.
#include <cuda.h>
#include <poll.h>
#include <stepleak/stepleak.h>

#include <cstdint>
#include <cstdio>

extern "C" std::uint64_t tensor_allocate(std::size_t size);

namespace {
CUresult (*allocate)(CUdeviceptr*, std::size_t) = nullptr;
}  // namespace

int main() {
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuGetProcAddress("cuMemAlloc", reinterpret_cast<void**>(&allocate), CUDA_VERSION, 0, nullptr);
    tensor_allocate(100 << 20);
    std::puts("under way");
    static_cast<void>(std::fflush(stdout));
    for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 3) == 0; stepleak_step()) {
        if (CUdeviceptr block = 0; allocate(&block, 1 << 16) != CUDA_SUCCESS || tensor_allocate(1 << 17) == 0)
            return 1;
    }
}

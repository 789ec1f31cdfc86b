#include "hooks/cuda/cuda.hpp"

#include "hooks/cuda/allocations.hpp"
#include "hooks/cuda/cupti.hpp"
#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/gauges.hpp"
#include "hooks/cuda/graphs.hpp"
#include "hooks/cuda/nccl.hpp"
#include "hooks/cuda/nvml.hpp"
#include "hooks/cuda/owner.hpp"
#include "hooks/cuda/pools.hpp"
#include "hooks/cuda/segments.hpp"
#include "hooks/cuda/virtual_memory.hpp"

namespace stepleak::shim {

void forget_cuda_after_fork() {
    cuda::forget_allocations();
    cuda::forget_back_end();
    cuda::forget_communicators();
    cuda::forget_devices();
    cuda::forget_gauges();
    cuda::forget_graphs();
    cuda::forget_nvml();
    cuda::forget_owners();
    cuda::forget_pools();
    cuda::forget_segments();
    cuda::forget_virtual_memory();
}

}  // namespace stepleak::shim

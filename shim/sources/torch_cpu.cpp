// PyTorch's CPU allocator. It takes its blocks from posix_memalign, whose hook then records them as tensors.
// A build with a private allocator, such as the mimalloc of those for aarch64, is a pool with arenas instead.
#include <atomic>
#include <cstddef>
#include <utility>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "base/thread.hpp"
#include "sources/pools.hpp"

using namespace stepleak::shim;

namespace {

constexpr PoolKindId pool = built_in_pool("cpu_tensor");

constinit Next<void*(std::size_t)> next_allocate("_ZN3c109alloc_cpuEm", "libc10");
constinit Next<void(void*)> next_release("_ZN3c108free_cpuEPv", "libc10");
constinit std::atomic<bool> has_private_allocator{false};

}  // namespace

// It throws when memory runs out, but only after posix_memalign has reset the flag.
STEPLEAK_EXPORT void* hook_alloc_cpu(std::size_t size) {
    const auto allocate = next_allocate.get();
    this_thread.expects_tensor = static_cast<std::ptrdiff_t>(size) > 0;
    void* block = allocate(size);
    if (std::exchange(this_thread.expects_tensor, false) && block != nullptr) {
        if (!has_private_allocator.load(std::memory_order_relaxed)) has_private_allocator = true;
        note_pool_allocation(pool, address_of(block), size);
    }
    return block;
}
STEPLEAK_INTERPOSE(hook_alloc_cpu, _ZN3c109alloc_cpuEm);

STEPLEAK_EXPORT void hook_free_cpu(void* block) {
    if (has_private_allocator.load(std::memory_order_relaxed)) note_pool_release(pool, address_of(block));
    next_release.get()(block);
}
STEPLEAK_INTERPOSE(hook_free_cpu, _ZN3c108free_cpuEPv);

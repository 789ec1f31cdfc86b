// PyTorch's CPU allocator. It takes its blocks from posix_memalign, whose hook then books them as tensors.
// A build with a private allocator does not, and there the blocks are recorded here.
#include <atomic>
#include <cstddef>
#include <utility>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/ledger.hpp"

using namespace stepleak::shim;

namespace {

constinit std::atomic<void* (*)(std::size_t)> real_allocate{nullptr};
constinit std::atomic<void (*)(void*)> real_release{nullptr};
constinit std::atomic<bool> has_private_allocator{false};

template <typename Function>
Function resolve(std::atomic<Function>& function, const char* name) {
    if (function.load(std::memory_order_relaxed) == nullptr) {
        const Inside inside;
        function = reinterpret_cast<Function>(find_interposed_symbol("libc10", name));
    }
    return function.load(std::memory_order_relaxed);
}

void record(void* block, std::size_t size) {
    const Inside inside;
    if (!inside) return;
    const SiteId site = current_site(inside, Pool(built_in_pool("cpu_tensor")));
    const Locked locked;
    if (!locked) return;
    has_private_allocator = true;
    add_block(locked, site, address_of(block), size);
}

}  // namespace

// It throws when memory runs out, but only after posix_memalign has reset the flag.
STEPLEAK_EXPORT void* hook_alloc_cpu(std::size_t size) {
    const auto allocate = resolve(real_allocate, "_ZN3c109alloc_cpuEm");
    this_thread.expects_tensor = static_cast<std::ptrdiff_t>(size) > 0;
    void* block = allocate(size);
    if (std::exchange(this_thread.expects_tensor, false) && block != nullptr) record(block, size);
    return block;
}
STEPLEAK_INTERPOSE(hook_alloc_cpu, _ZN3c109alloc_cpuEm);

STEPLEAK_EXPORT void hook_free_cpu(void* block) {
    if (has_private_allocator.load(std::memory_order_relaxed)) {
        if (const Locked locked; locked) remove_block(locked, built_in_pool("cpu_tensor"), address_of(block));
    }
    resolve(real_release, "_ZN3c108free_cpuEPv")(block);
}
STEPLEAK_INTERPOSE(hook_free_cpu, _ZN3c108free_cpuEPv);

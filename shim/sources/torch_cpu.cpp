// PyTorch's CPU allocator. It takes its blocks from posix_memalign, whose hook then records them as tensors.
// A build with a private allocator does not, and there the blocks are recorded here.
#include <atomic>
#include <cstddef>
#include <utility>

#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/ledger.hpp"

using namespace stepleak::shim;

namespace {

constinit Next<void*(std::size_t)> next_allocate("_ZN3c109alloc_cpuEm", "libc10");
constinit Next<void(void*)> next_release("_ZN3c108free_cpuEPv", "libc10");
constinit std::atomic<bool> has_private_allocator{false};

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
    const auto allocate = next_allocate.get();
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
    next_release.get()(block);
}
STEPLEAK_INTERPOSE(hook_free_cpu, _ZN3c108free_cpuEPv);

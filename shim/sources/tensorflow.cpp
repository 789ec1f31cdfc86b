// TensorFlow's BFC allocator, which has its memory on a GPU, and its large tensors on a CPU with oneDNN.
// XLA has a copy of the class, so the hooks stand in only for TensorFlow's version of the symbols.
#include <cstddef>

#include "base/symbols.hpp"
#include "sources/pools.hpp"

using namespace stepleak::shim;

namespace {

constexpr PoolKindId pool = built_in_pool("tensorflow");
constexpr const char* library = "libtensorflow_framework";

constinit Next<void*(void*, std::size_t, std::size_t, const void*)> next_allocate(
    "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE", library);
constinit Next<void(void*, void*)> next_release("_ZN3tsl12BFCAllocator13DeallocateRawEPv", library);

}  // namespace

STEPLEAK_EXPORT void* hook_bfc_allocate(void* self, std::size_t alignment, std::size_t size,
                                        const void* attributes) {
    void* block = next_allocate.get()(self, alignment, size, attributes);
    note_pool_allocation(pool, address_of(block), size);
    return block;
}
STEPLEAK_INTERPOSE_VERSION(hook_bfc_allocate,
                           _ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE, tensorflow);

STEPLEAK_EXPORT void hook_bfc_release(void* self, void* block) {
    note_pool_release(pool, address_of(block));
    next_release.get()(self, block);
}
STEPLEAK_INTERPOSE_VERSION(hook_bfc_release, _ZN3tsl12BFCAllocator13DeallocateRawEPv, tensorflow);

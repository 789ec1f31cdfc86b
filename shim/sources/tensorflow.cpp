// TensorFlow's BFC allocator, which has its memory on a GPU, and its large tensors on a CPU with oneDNN.
//
// Its symbols have a version only in later releases. Other builds of XLA may have the class too, so a call is
// passed on to the library of its own allocator.
#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "base/fixed_text.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"
#include "sources/pools.hpp"

using namespace stepleak::shim;

namespace {

constexpr PoolKindId pool = built_in_pool("tensorflow");

struct AllocatorClass {
    void* (*allocate)(void*, std::size_t, std::size_t, const void*);
    void (*release)(void*, void*);
    bool is_tensorflows;
};

struct KnownClass {
    std::atomic<Address> virtual_table;  // Set last.
    AllocatorClass functions;
};

constinit std::array<KnownClass, 16> known_classes{};
constinit std::atomic<std::size_t> classes_seen = 0;

AllocatorClass class_of(void* allocator) {
    const auto virtual_table = load<Address>(address_of(allocator));
    for (const KnownClass& known : known_classes) {
        if (known.virtual_table == virtual_table) return known.functions;
    }
    const Inside inside;
    Dl_info library{};
    const bool is_found = dladdr(reinterpret_cast<void*>(virtual_table), &library) != 0;
    const std::string_view name = last_piece(is_found ? library.dli_fname : "", "/");
    const char* file = is_found ? name.data() : "";
    const AllocatorClass functions{
        reinterpret_cast<decltype(functions.allocate)>(
            find_symbol_of(file, "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE")),
        reinterpret_cast<decltype(functions.release)>(
            find_symbol_of(file, "_ZN3tsl12BFCAllocator13DeallocateRawEPv")),
        name.starts_with("libtensorflow")};
    if (const std::size_t row = classes_seen++; row < known_classes.size()) {
        known_classes[row].functions = functions;
        known_classes[row].virtual_table = virtual_table;
    }
    return functions;
}

}  // namespace

STEPLEAK_EXPORT void* hook_bfc_allocate(void* self, std::size_t alignment, std::size_t size,
                                        const void* attributes) {
    const AllocatorClass next = class_of(self);
    void* block = next.allocate(self, alignment, size, attributes);
    if (next.is_tensorflows) note_pool_allocation(pool, address_of(block), size);
    return block;
}

STEPLEAK_EXPORT void hook_bfc_release(void* self, void* block) {
    const AllocatorClass next = class_of(self);
    if (next.is_tensorflows) note_pool_release(pool, address_of(block));
    next.release(self, block);
}

STEPLEAK_EXPORT void* hook_versioned_bfc_allocate(void*, std::size_t, std::size_t, const void*)
    __attribute__((alias("hook_bfc_allocate")));
STEPLEAK_EXPORT void hook_versioned_bfc_release(void*, void*) __attribute__((alias("hook_bfc_release")));

STEPLEAK_INTERPOSE(hook_bfc_allocate, _ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE);
STEPLEAK_INTERPOSE(hook_bfc_release, _ZN3tsl12BFCAllocator13DeallocateRawEPv);
STEPLEAK_INTERPOSE_VERSION(hook_versioned_bfc_allocate,
                           _ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE, tensorflow);
STEPLEAK_INTERPOSE_VERSION(hook_versioned_bfc_release, _ZN3tsl12BFCAllocator13DeallocateRawEPv, tensorflow);

// The C API. Programs reach it through stepleak.h, and other languages by these names.
#include <string_view>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "recorder/recorder.hpp"
#include "sources/pools.hpp"

using namespace stepleak::shim;

namespace {

std::string_view label_of(const char* name) { return name != nullptr ? name : ""; }

PoolKindId pool_of(int number) {
    const auto kind = static_cast<PoolKindId>(number);
    return number == static_cast<int>(kind) && is_public_pool(kind) ? kind : PoolKindId::none;
}

}  // namespace

STEPLEAK_EXPORT void stepleak_step() { reach_step("explicit"); }

STEPLEAK_EXPORT void stepleak_trial() { reach_boundary({Boundary::explicit_trial}); }

STEPLEAK_EXPORT void stepleak_mark(const char* name) { reach_boundary({Boundary::mark, label_of(name)}); }

// A mark with an object graph.
STEPLEAK_EXPORT void stepleak_snapshot(const char* name) {
    add_graph_to_next_boundary();
    reach_boundary({Boundary::mark, label_of(name)});
}

// 0 if nothing is being recorded, or if the name is refused.
STEPLEAK_EXPORT int stepleak_pool(const char* name) {
    return static_cast<int>(declare_public_pool(label_of(name)));
}

STEPLEAK_EXPORT void stepleak_allocated(int pool, const void* block, std::size_t size) {
    if (pool_of(pool) != PoolKindId::none) note_pool_allocation(pool_of(pool), address_of(block), size);
}

STEPLEAK_EXPORT void stepleak_released(int pool, const void* block) {
    if (pool_of(pool) != PoolKindId::none) note_pool_release(pool_of(pool), address_of(block));
}

// Null if nothing is being recorded.
STEPLEAK_EXPORT const char* stepleak_dump_directory() { return tracking ? options.directory : nullptr; }

// The header's inline functions have the plain names, so they call these.
STEPLEAK_EXPORT void stepleak_shim_step() __attribute__((alias("stepleak_step")));
STEPLEAK_EXPORT void stepleak_shim_trial() __attribute__((alias("stepleak_trial")));
STEPLEAK_EXPORT void stepleak_shim_mark(const char* name) __attribute__((alias("stepleak_mark")));
STEPLEAK_EXPORT void stepleak_shim_pool(const char* name, int* pool) { *pool = stepleak_pool(name); }
STEPLEAK_EXPORT void stepleak_shim_allocated(int pool, const void* block, std::size_t size)
    __attribute__((alias("stepleak_allocated")));
STEPLEAK_EXPORT void stepleak_shim_released(int pool, const void* block)
    __attribute__((alias("stepleak_released")));

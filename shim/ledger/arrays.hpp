// A closer look at some of the arrays that are made: in which model's call, and at what height of their pool.
// It is only at each site's first arrays and in a few steps, so a long run pays nothing for it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/containers.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

struct MadeInModule {
    SiteId site;
    Address module;  // It may have died since.
    std::int64_t bytes;
};

struct Height {
    SiteId site;
    std::int64_t bytes;
};

// Guarded by the lock.
struct ArrayLooks {
    Map<MadeInModule> modules;
    SiteId first_in_module{};  // Sites are numbered as they come, so those before it are of the set-up.

    // The course of one pool. Each height is the highest of `stride` arrays.
    PoolId followed{};
    Vector<Height> course;
    std::size_t stride = 1;
    std::size_t seen = 0;

    void follow(PoolId pool);
    void release();
};

inline constinit ArrayLooks array_looks;

// The code that each call of a model runs, with the model as its first variable. The agent sets it.
inline constinit Address module_call_code = 0;

// Enough for each layer of a deep model to be seen several times.
inline constexpr std::uint16_t looks_at_each_site = 1024;

void look_at_array(const Locked&, SiteId site, std::size_t size);

// Call it on the thread that has made the array, once its site is charged.
inline void note_array(const Locked& locked, SiteId site, std::size_t size) {
    if (sites(locked)[site].looks < looks_at_each_site || array_looks.followed != PoolId::none) [[unlikely]]
        look_at_array(locked, site, size);
}

}  // namespace stepleak::shim

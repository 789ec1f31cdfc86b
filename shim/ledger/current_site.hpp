// From the calling thread's stack to its site.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"
#include "ledger/site_cache.hpp"
#include "ledger/sites.hpp"
#include "stacks/capture.hpp"

namespace stepleak::shim {

struct SiteKind {
    Pool pool;
    bool is_rationed;  // It gets no new site once the allowance is used up.
};

// Bounds the memory that a burst of one-off code, such as a compiler's, takes from the default mode:
// once this many sites are added, small blocks with new stacks stay untraced until the next call.
void allow_new_sites(const Locked&, std::size_t count);

SiteId unwind_to_site(Capture& capture, std::uint64_t guess, SiteKind kind);

// `frame` is __builtin_frame_address(0) of a function that is still running. Call it without the lock.
[[gnu::always_inline]] inline SiteId site_above(const Inside& inside, const void* frame, SiteKind kind) {
    Capture capture(inside, frame);
    if (capture.native() == nullptr) [[unlikely]]
        return unwind_to_site(capture, 0, kind);
    const std::uint64_t guess = mix(capture.outline(), kind.pool.key());
    const SiteId site = site_cache.find(guess, *capture.native(), frame);
    return site != SiteId::none ? site : unwind_to_site(capture, guess, kind);
}

}  // namespace stepleak::shim

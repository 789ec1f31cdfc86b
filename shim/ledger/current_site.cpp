#include "ledger/current_site.hpp"

#include "ledger/callers.hpp"

namespace stepleak::shim {
namespace {

constinit std::size_t new_sites_left = 0;

}  // namespace

void allow_new_sites(const Locked& /*locked*/, std::size_t count) { new_sites_left = count; }

SiteId unwind_to_site(Capture& capture, std::uint64_t guess, SiteKind kind) {
    const std::uint64_t key = SiteTable::key_of(capture.unwind(), kind.pool);
    const Locked locked;
    if (!locked) return SiteId::none;
    SiteId site = sites(locked).find(key);
    if (site != SiteId::none) {
        // Only now, since most of start-up's stacks come once.
        if (capture.native() != nullptr)
            site_cache.remember(locked, guess, *capture.native(), capture.frame(), site);
        return site;
    }
    if (kind.is_rationed) {
        if (new_sites_left == 0) return SiteId::none;
        if (--new_sites_left == 0) callers.set_coverage(Coverage::none);
    }
    run_on_side_stack(locked, [&] { site = sites(locked).add(key, capture.intern(locked), kind.pool); });
    return site;
}

SiteId current_site(const Inside& inside, Pool pool) {
    return site_above(inside, __builtin_frame_address(0), {pool, false});
}

}  // namespace stepleak::shim

#include "ledger/current_site.hpp"

#include <algorithm>

#include "ledger/callers.hpp"

namespace stepleak::shim {
namespace {

// Beyond these, the interpreter's own frames are not compared: the guess already covers the Python stack.
constexpr std::size_t innermost_frames = 16;

}  // namespace

void SiteCache::remember(const Locked& /*locked*/, std::uint64_t guess, const NativeStack& stack,
                         const void* frame, SiteId site) {
    if (used_ == entry_count) {
        for (auto& bucket : buckets_) {
            for (Relaxed<Link>& place : bucket) place.set({});
        }
        used_ = 0;
    }
    Entry& entry = entries_[used_];
    const std::span frames = stack.entries();
    std::size_t count = 0;
    for (std::size_t depth = frames.size(); depth-- > 0;) {
        if (count >= innermost_frames && stack.frame_at(depth) == FrameId::none) continue;
        const std::size_t place = (frames[depth].return_address_slot() - address_of(frame)) / word_size;
        if (count == entry.places.size() || place > UINT16_MAX) return;
        entry.places[count++].set(place);
    }
    entry.count.set(count);
    const std::uint64_t hash = hash_of(entry, guess, site, frame, stack.bytes_above(frame));
    if (hash == 0) return;
    entry.guess.set(guess);
    entry.site.set(site);
    entry.hash.set(hash);

    auto& bucket = buckets_[guess % bucket_count];
    auto* place = std::find_if(bucket.begin(), bucket.end(),
                               [](const Relaxed<Link>& link) { return link.get().tag == 0; });
    if (place == bucket.end()) place = &bucket[used_ % bucket.size()];
    place->set({tag_of(guess), static_cast<std::uint16_t>(used_++)});
}

void SiteCache::release() {
    zero_pages(buckets_.data(), sizeof buckets_ + sizeof entries_);
    used_ = 0;
}

SiteId unwind_to_site(Capture& capture, std::uint64_t guess, SiteRequest request) {
    const std::uint64_t key = SiteTable::key_of(capture.unwind(), request.pool);
    const Locked locked;
    if (!locked) return SiteId::none;
    SiteId site = sites(locked).find(key);
    if (site != SiteId::none) {
        // A stack is cached the second time that it comes, since most of start-up's come only once.
        if (capture.native() != nullptr)
            site_cache.remember(locked, guess, *capture.native(), capture.frame(), site);
        return site;
    }
    if (request.is_optional) {
        if (new_sites_left == 0) return SiteId::none;
        if (--new_sites_left == 0) callers.set_coverage(Coverage::none);
    }
    run_on_side_stack(locked, [&] { site = sites(locked).add(key, capture.intern(locked), request.pool); });
    return site;
}

SiteId current_site(const Inside& inside, Pool pool) {
    return site_above(inside, __builtin_frame_address(0), {pool, false});
}

SiteId site_outside_handlers(const Inside& inside, Pool pool) {
    NativeStack* native = own_native_stack();
    if (native == nullptr) return SiteId::none;
    native->update(__builtin_frame_address(0));
    return native->ends_at_signal() ? SiteId::none : current_site(inside, pool);
}

}  // namespace stepleak::shim

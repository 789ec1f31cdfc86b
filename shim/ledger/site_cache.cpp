#include "ledger/site_cache.hpp"

#include <algorithm>

namespace stepleak::shim {
namespace {

// Further out, the frames that stacks leave out are the interpreter's, and the guess has the Python stack.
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
        const std::size_t place = (frames[depth].sp - address_of(frame)) / 8 - 1;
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

}  // namespace stepleak::shim

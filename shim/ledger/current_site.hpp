// From the calling thread's stack to its site, without unwinding if the stack has been seen before.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "ledger/ledger.hpp"
#include "stacks/capture.hpp"
#include "stacks/native_stack.hpp"

namespace stepleak::shim {

// Unwinding misses the processor's cache at nearly every frame, because the job has run since the last time.
// An entry here says in a few lines of memory where a site's return addresses lay on the stack, and what they
// hashed to. If the words in those places hash to the same again, the stack is the same.
//
// Entries are filed under a *guess*: a hash of whatever is known before unwinding. They are read without the
// lock. The hash also covers the guess and the site, so an entry that is rewritten meanwhile matches nothing.
class SiteCache {
public:
    // `none` unless the stack above `frame` is one that was remembered under this guess.
    [[nodiscard]] SiteId find(std::uint64_t guess, const NativeStack& stack, const void* frame) {
        const std::size_t reach = stack.bytes_above(frame);
        const auto site_if_same = [&](std::uint16_t index) {
            const Entry& entry = entries_[index];
            if (entry.guess.get() != guess) return SiteId::none;
            const SiteId site = entry.site.get();
            if (hash_of(entry, guess, site, frame, reach) != entry.hash.get()) return SiteId::none;
            this_thread.last_cached_site = index;
            const Entry& next = entries_[entry.successor.get().entry];
            __builtin_prefetch(&next);
            __builtin_prefetch(&next.places[32]);
            return site;
        };
        Relaxed<Link>& successor = entries_[this_thread.last_cached_site].successor;
        const Link expected = successor.get();
        SiteId site = expected.tag == tag_of(guess) ? site_if_same(expected.entry) : SiteId::none;
        if (site != SiteId::none) [[likely]]
            return site;
        for (const Relaxed<Link>& place : buckets_[guess % bucket_count]) {
            const Link link = place.get();
            if (link.tag == 0) break;
            site = link.tag == tag_of(guess) ? site_if_same(link.entry) : SiteId::none;
            if (site == SiteId::none) continue;
            successor.set(link);
            break;
        }
        return site;
    }

    // `stack` was just unwound from `frame`.
    void remember(const Locked&, std::uint64_t guess, const NativeStack& stack, const void* frame,
                  SiteId site);

    void release();

private:
    static constexpr std::size_t bucket_count = 2048;
    static constexpr std::size_t entry_count = 8192;

    struct alignas(4) Link {
        std::uint16_t tag;  // 0 in a free place.
        std::uint16_t entry;
    };

    struct alignas(64) Entry {
        Relaxed<std::uint64_t> guess;
        Relaxed<std::uint64_t> hash;
        Relaxed<SiteId> site;
        Relaxed<Link> successor;  // What came next last time. Steps repeat, so it is fetched ahead.
        Relaxed<std::uint8_t> count;
        std::array<Relaxed<std::uint16_t>, 115> places;  // In words above the frame.
    };

    static std::uint16_t tag_of(std::uint64_t guess) { return guess >> 48 | 1; }

    static std::uint64_t hash_of(const Entry& entry, std::uint64_t guess, SiteId site, const void* frame,
                                 std::size_t reach) {
        std::uint64_t hash = guess + static_cast<std::uint32_t>(site);
        const std::size_t count = entry.count.get();
        for (std::size_t index = 0; index < count; ++index) {
            const std::size_t offset = entry.places[index].get() * word_size;
            if (offset >= reach) [[unlikely]]
                return 0;
            hash = std::rotl(hash, 13) + return_address_in(address_of(frame) + offset) * golden_ratio;
        }
        return hash;
    }

    alignas(small_page) std::array<std::array<Relaxed<Link>, 8>, bucket_count> buckets_{};
    std::array<Entry, entry_count> entries_{};
    std::size_t used_ = 0;
};

inline constinit SiteCache site_cache;

struct SiteRequest {
    Pool pool;
    bool is_optional;  // It gets no new site once `new_sites_left` is 0.
};

// Bounds the memory that a burst of one-off code, such as a compiler's, takes from the default mode:
// once this many sites are added, small blocks with new stacks stay untraced until the next snapshot.
inline constinit std::size_t new_sites_left = 0;  // Guarded by the lock.

SiteId unwind_to_site(Capture& capture, std::uint64_t guess, SiteRequest request);

// `frame` is __builtin_frame_address(0) of a function that is still running. Call it without the lock.
[[gnu::always_inline]] inline SiteId site_above(const Inside& inside, const void* frame,
                                                SiteRequest request) {
    Capture capture(inside, frame);
    if (capture.native() == nullptr) [[unlikely]]
        return unwind_to_site(capture, 0, request);
    const std::uint64_t guess = mix(capture.outline(), request.pool.key());
    const SiteId site = site_cache.find(guess, *capture.native(), frame);
    return site != SiteId::none ? site : unwind_to_site(capture, guess, request);
}

// For a call that signal handlers may make. There it gives no site, since the signal may have come while the
// interpreter was building a frame.
SiteId site_outside_handlers(const Inside&, Pool pool);

}  // namespace stepleak::shim

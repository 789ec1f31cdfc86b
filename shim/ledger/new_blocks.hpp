// In a process that was attached to: which untraced blocks came since. Freeing an earlier one is no loss to
// any site, so it cannot hide a leak.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/system.hpp"

namespace stepleak::shim {

// A bit for each address at which a block can start. It takes no lock, and its pages are never unmapped.
class AddressSet {
public:
    // Each is false if it changes nothing, which is also so without memory.
    bool add(Address address) {
        Word* word = word_of(address, true);
        return word != nullptr &&
               (word->fetch_or(bit_of(address), std::memory_order_relaxed) & bit_of(address)) == 0;
    }
    bool take(Address address) {
        Word* word = word_of(address, false);
        return word != nullptr &&
               (word->fetch_and(~bit_of(address), std::memory_order_relaxed) & bit_of(address)) != 0;
    }

    [[nodiscard]] bool has(Address address) {
        const Word* word = word_of(address, false);
        return word != nullptr && (word->load(std::memory_order_relaxed) & bit_of(address)) != 0;
    }

    void clear();

private:
    using Word = std::atomic<std::uint64_t>;

    static constexpr std::size_t granule = 8;
    static constexpr std::size_t region_size = std::size_t{64} << 20;
    static constexpr std::size_t bytes_per_region = region_size / granule / 8;

    struct Region {
        std::atomic<Address> key;
        std::atomic<Word*> words;
    };

    static std::uint64_t bit_of(Address address) { return std::uint64_t{1} << address / granule % 64; }

    Word* word_of(Address address, bool may_add) {
        const Address key = address / region_size + 1;
        const Region& usual = regions_[key % regions_.size()];
        Word* words = usual.key.load(std::memory_order_relaxed) == key ? usual.words.load() : nullptr;
        if (words == nullptr) [[unlikely]]
            words = search(key, may_add);
        return words != nullptr ? words + address % region_size / granule / 64 : nullptr;
    }

    Word* search(Address key, bool may_add);

    std::array<Region, 16384> regions_{};
};

inline constinit AddressSet new_blocks;         // From malloc.
inline constinit AddressSet new_pooled_blocks;  // In Python's pools, the traced ones too.

// Of the earlier blocks from malloc.
inline constinit std::atomic<std::int64_t> earlier_bytes_freed{0};

}  // namespace stepleak::shim

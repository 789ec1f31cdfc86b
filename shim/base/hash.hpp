#pragma once

#include <cstdint>
#include <string_view>

namespace stepleak::shim {

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

// Folds `value` into `hash`. Equal hashes are taken for equal inputs: 64 bits make a clash unlikely
// among the millions of keys that a process can have.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
    const __uint128_t product = static_cast<__uint128_t>(hash ^ value ^ 0x2d358dccaa6c78a5) * golden_ratio;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

constexpr std::uint64_t hash_text(std::string_view text) {
    std::uint64_t hash = text.size();
    for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
    return hash;
}

}  // namespace stepleak::shim

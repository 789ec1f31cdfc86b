// Finds the state of Python's cycle collector, whose offset changes even between patch releases.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "cpython/objects.hpp"

namespace stepleak::shim {

// The low bits of a link in the collector's lists are flags.
inline constexpr Address link_mask = ~Address{3};

// The heads of those lists lie this near the start of the interpreter's state.
inline constexpr std::size_t list_heads_within = 10 * 1024;
// Debian's 3.13 does not align them to words.
inline constexpr std::size_t list_head_alignment = 4;

struct Collector {
    bool is_enabled = false;
    std::array<std::uint32_t, 3> thresholds{};
    std::array<Address, 3> heads{};  // Of the generations' lists, the youngest first.
    Address frozen_head = 0;         // Of the list that gc.freeze() fills.
};

// It is known by its form: two ints that say whether it is enabled and what it logs, then three generations
// and the frozen one, each the head of a ring and a threshold. `read(address)` gives a word, or zero where
// there is none.
template <typename Read>
std::optional<Collector> find_collector(Read read) {
    constexpr std::size_t generation_size = 3 * word_size;
    constexpr std::size_t threshold_at = 2 * word_size;
    const auto is_head = [&](Address head) {
        return (read((read(head) & link_mask) + word_size) & link_mask) == head &&
               (read(read(head + word_size) & link_mask) & link_mask) == head;
    };
    const Address interpreter = py.PyInterpreterState_Get();
    for (Address first = interpreter + 2 * word_size; first < interpreter + list_heads_within;
         first += list_head_alignment) {
        // Up to 3.13, a pointer to the youngest generation comes before the frozen one.
        const Address after = first + 3 * generation_size;
        const Address frozen = python_at_least(14) ? after : after + after % word_size + word_size;
        if (!is_head(first) || !is_head(first + generation_size) || !is_head(first + 2 * generation_size) ||
            !is_head(frozen))
            continue;
        // Up to 3.14, padding follows those ints.
        const Address enabled =
            python_at_least(15) ? read(first - word_size) : read(first - 2 * word_size) >> 32;
        Collector collector{static_cast<std::uint32_t>(enabled) == 1, {}, {}, frozen};
        for (std::size_t i = 0; i < collector.thresholds.size(); ++i) {
            collector.heads[i] = first + i * generation_size;
            collector.thresholds[i] = static_cast<std::uint32_t>(read(collector.heads[i] + threshold_at));
        }
        return collector;
    }
    return std::nullopt;
}

}  // namespace stepleak::shim

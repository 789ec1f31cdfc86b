// What all processors have in common.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepleak::shim {

using Address = std::uintptr_t;

inline constexpr std::size_t word_size = sizeof(Address);

// Such a stretch is readable as a whole or not at all. A call to the kernel takes page_size() instead.
inline constexpr std::size_t small_page = 4096;

template <typename T>
T load(Address address) {
    return *reinterpret_cast<const T*>(address);
}

// What unwinding needs: the instruction, stack and frame pointers.
struct Registers {
    Address ip;
    Address sp;
    Address bp;
    Address ip_slot;  // Where on the stack `ip` was read.
};

// Where a function keeps its return address and its caller's frame pointer, in words from the caller's stack
// pointer. The second is 0 if it leaves that register alone.
struct SavedSlots {
    std::int64_t ip;
    std::int64_t bp;

    bool operator==(const SavedSlots&) const = default;
};

}  // namespace stepleak::shim

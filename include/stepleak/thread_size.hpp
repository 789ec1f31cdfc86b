#pragma once

#include <cstdint>

namespace stepleak::format {

// What a thread counts for in the mmap domain: about what one takes that only waits, in the kernel too. No
// mapping has this size.
inline constexpr std::int64_t thread_bytes = 32'000;

}  // namespace stepleak::format

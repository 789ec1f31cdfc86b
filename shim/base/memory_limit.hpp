// How much memory the process may have, by the machine and by each control group that it is in.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace stepleak::shim {

struct MemoryLimit {
    std::int64_t bytes;
    std::int64_t headroom;  // What can still be had before the kernel ends a process. File caches give way.
};

// The least of each. `buffer` should hold a few kilobytes.
std::optional<MemoryLimit> find_memory_limit(std::span<char> buffer);

}  // namespace stepleak::shim

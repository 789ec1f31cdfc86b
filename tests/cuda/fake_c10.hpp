// The reports that PyTorch's libc10.so exports.
#pragma once

#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
    std::int8_t type;
    std::int8_t index;
};

// NOLINTBEGIN(readability-identifier-naming)
void reportMemoryUsageToProfiler(void* block, std::int64_t change, std::size_t allocated,
                                 std::size_t reserved, Device device);
void reportOutOfMemoryToProfiler(std::int64_t size, std::size_t allocated, std::size_t reserved,
                                 Device device);
// NOLINTEND(readability-identifier-naming)

}  // namespace c10

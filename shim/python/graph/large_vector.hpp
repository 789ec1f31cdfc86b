#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstddef>

#include "base/system.hpp"
#include "base/vector.hpp"

namespace stepleak::shim::graph {

// For the tables that take tens of megabytes. With small pages, a third of a walk's time goes to faults and
// to misses of the TLB.
template <typename T>
class LargeVector : public Scoped<Vector<T>> {
public:
    LargeVector() {
        constexpr std::size_t bytes = std::size_t{16} << 20;
        if (this->reserve(bytes / sizeof(T))) system_call(SYS_madvise, this->data(), bytes, MADV_HUGEPAGE);
    }
};

}  // namespace stepleak::shim::graph

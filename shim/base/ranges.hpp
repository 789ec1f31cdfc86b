// Address ranges that are found by any address inside them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/containers.hpp"

namespace stepleak::shim {

// Disjoint address ranges in order. A Range has the members `start` and `size`.
template <typename Range>
class Ranges {
public:
    [[nodiscard]] std::span<Range> overlapping(Address start, std::size_t size) const {
        Range* first = std::partition_point(ranges_.begin(), ranges_.end(), [&](const Range& range) {
            return range.start + range.size <= start;
        });
        Range* last = first;
        while (last != ranges_.end() && (last->start <= start || last->start - start < size)) ++last;
        return {first, last};
    }

    // The caller has erased whatever overlaps it.
    [[nodiscard]] bool insert(const Range& range) {
        const std::size_t index = index_of(overlapping(range.start, 0));
        return ranges_.replace(index, index, {&range, 1});
    }

    void erase(std::span<Range> found) {
        if (!found.empty())
            static_cast<void>(ranges_.replace(index_of(found), index_of(found) + found.size(), {}));
    }

    void release() { ranges_.release(); }

private:
    [[nodiscard]] std::size_t index_of(std::span<Range> found) const {
        return static_cast<std::size_t>(found.data() - ranges_.begin());
    }

    Vector<Range> ranges_;
};

}  // namespace stepleak::shim

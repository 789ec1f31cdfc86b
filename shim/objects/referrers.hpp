// Counts the references that Python can see to a few objects, between two lines of the job. It is much
// cheaper than a walk, and like one it changes nothing.
#pragma once

#include <cstdint>
#include <span>

#include "cpython/collector.hpp"

namespace stepleak::shim::graph {

// The first word of a dead object is 0, or a pointer.
inline constexpr Address max_count = 1U << 24;

struct Referred {
    Address object = 0;  // Those that are 0 are skipped.
    std::int64_t references = 0;
};

// The frames of all threads always count.
enum class Referrers : std::uint8_t { young, all };

// Call it from a tracer. `result` is what the innermost frame is returning, or 0.
void count_references(const Collector& collector, Referrers which, Address result,
                      std::span<Referred> objects);

}  // namespace stepleak::shim::graph

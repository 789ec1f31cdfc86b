#include "hooks/cuda/segments.hpp"

#include <algorithm>

#include "hooks/cuda/devices.hpp"
#include "hooks/cuda/ranges.hpp"

namespace stepleak::shim::cuda {
namespace {

struct Segment {
    std::uintptr_t start;
    std::size_t size;
    std::int64_t occupied;
    int device;

    [[nodiscard]] std::size_t overlap(std::uintptr_t other_start, std::size_t other_size) const {
        return std::min(start + size, other_start + other_size) - std::max(start, other_start);
    }
};

constinit Ranges<Segment> segments;

void move_totals(const Locked& locked, const Segment& segment, std::int64_t sign) {
    DeviceTotals& totals = totals_of(locked, segment.device);
    const std::int64_t bytes = sign * static_cast<std::int64_t>(segment.size);
    totals.in_segments += bytes;
    totals.segment_tensors += sign * segment.occupied;
    if (segment.occupied > 0) totals.in_busy_segments += bytes;
}

void remove_overlapping(const Locked& locked, std::uintptr_t start, std::size_t size) {
    const std::span found = segments.overlapping(start, size);
    for (const Segment& segment : found) move_totals(locked, segment, -1);
    segments.erase(found);
}

}  // namespace

void add_segment(const Locked& locked, std::uintptr_t start, std::size_t size, int device) {
    remove_overlapping(locked, start, size);
    const Segment segment{start, size, 0, device};
    if (segments.insert(segment)) {
        move_totals(locked, segment, 1);
    } else {
        report_full_table(locked);
    }
}

void remove_segment(const Locked& locked, std::uintptr_t start) { remove_overlapping(locked, start, 1); }

bool lies_in_segments(const Locked&, std::uintptr_t start, std::size_t size) {
    std::size_t covered = 0;
    for (const Segment& segment : segments.overlapping(start, size)) covered += segment.overlap(start, size);
    return covered == size;
}

void occupy_segments(const Locked& locked, std::uintptr_t start, std::size_t size, std::int64_t sign) {
    for (Segment& segment : segments.overlapping(start, size)) {
        move_totals(locked, segment, -1);
        // A tensor can outlive its segment when the context is reset, and a new segment can take the address.
        const auto bytes = static_cast<std::int64_t>(segment.overlap(start, size));
        segment.occupied = std::max<std::int64_t>(segment.occupied + sign * bytes, 0);
        move_totals(locked, segment, 1);
    }
}

void forget_segments() { segments.release(); }

}  // namespace stepleak::shim::cuda

#include "sources/cuda/segments.hpp"

#include <cstdint>

#include "sources/cuda/memory.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit Ranges<Segment> segments;

void move_totals(const Locked& locked, const Segment& segment, std::int64_t sign) {
    DeviceTotals& totals = totals_of(locked, segment.device);
    const std::int64_t free_bytes = sign * segment.free_bytes();
    if (segment.is_private()) {
        charge(locked, segment.graph_site, free_bytes, sign);
        totals.add_live(free_bytes);
    } else {
        totals.cached += free_bytes;
        if (segment.occupied > 0) totals.fragmented += free_bytes;
    }
    totals.segment_tensors += sign * segment.occupied;
}

template <typename Change>
void change_segment(const Locked& locked, Segment& segment, Change change) {
    move_totals(locked, segment, -1);
    change();
    move_totals(locked, segment, 1);
}

void remove_overlapping(const Locked& locked, Address start, std::size_t size) {
    const std::span found = segments.overlapping(start, size);
    for (const Segment& segment : found) move_totals(locked, segment, -1);
    segments.erase(found);
}

}  // namespace

void add_segment(const Locked& locked, Address start, std::size_t size, int device) {
    remove_overlapping(locked, start, size);
    const Segment segment{start, size, 0, device, CaptureId::none, SiteId::none};
    if (!segments.insert(segment)) return stop_for_lack_of_memory();
    move_totals(locked, segment, 1);
}

void remove_segment(const Locked& locked, Address start) { remove_overlapping(locked, start, 1); }

std::span<const Segment> segments_under(const Locked&, Address start, std::size_t size) {
    return segments.overlapping(start, size);
}

bool lies_in_segments(const Locked&, Address start, std::size_t size) {
    std::size_t covered = 0;
    for (const Segment& segment : segments.overlapping(start, size)) covered += segment.overlap(start, size);
    return covered == size;
}

void occupy_segments(const Locked& locked, Address start, std::size_t size, std::int64_t sign) {
    for (Segment& segment : segments.overlapping(start, size)) {
        // A tensor can outlive its segment when the context is reset, and a new segment can take the address.
        const auto bytes = static_cast<std::int64_t>(segment.overlap(start, size));
        change_segment(locked, segment, [&] {
            segment.occupied = std::max<std::int64_t>(segment.occupied + sign * bytes, 0);
        });
    }
}

void make_segments_private(const Locked& locked, Address start, std::size_t size, SiteId tensor,
                           CaptureId capture) {
    if (tensor == SiteId::none) return;
    const StackId stack = sites(locked)[tensor].stack;
    for (Segment& segment : segments.overlapping(start, size)) {
        if (segment.is_private()) continue;
        change_segment(locked, segment, [&] {
            segment.capture = capture;
            segment.graph_site =
                sites(locked).site_of(stack, Pool(built_in_pool("cuda_graph"), segment.device));
        });
    }
}

void return_segments_to_cache(const Locked& locked, CaptureId capture) {
    for (Segment& segment : segments.overlapping(0, SIZE_MAX)) {
        if (segment.capture == capture)
            change_segment(locked, segment, [&] { segment.capture = CaptureId::none; });
    }
}

void forget_segments() { segments.release(); }

}  // namespace stepleak::shim::cuda

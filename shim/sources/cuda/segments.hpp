// The segments of PyTorch's cache. They are in no site, since their tensors are: what is left of them is
// cached, and fragmented where a tensor keeps the segment from being returned. Each piece of an expandable
// segment can be returned by itself, so it is a segment here.
//
// A segment in the private pool of a CUDA graph is not cache: nothing else may use it, and it cannot be
// returned. Its free bytes are a block of the pool `cuda_graph`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim::cuda {

// Numbers the stream captures of the process.
enum class CaptureId : std::uint32_t { none };

struct Segment {
    Address start;
    std::size_t size;
    std::int64_t occupied;
    int device;
    CaptureId capture;  // That made it, for as long as its graph lives.
    SiteId graph_site;

    [[nodiscard]] std::int64_t free_bytes() const { return static_cast<std::int64_t>(size) - occupied; }
    [[nodiscard]] bool is_private() const { return capture != CaptureId::none; }
    [[nodiscard]] std::size_t overlap(Address other_start, std::size_t other_size) const {
        return std::min(start + size, other_start + other_size) - std::max(start, other_start);
    }
};

void add_segment(const Locked&, Address start, std::size_t size, int device);
void remove_segment(const Locked&, Address start);

std::span<const Segment> segments_under(const Locked&, Address start, std::size_t size);
[[nodiscard]] bool lies_in_segments(const Locked&, Address start, std::size_t size);

// `sign` is 1 for a new tensor and -1 for one that has died.
void occupy_segments(const Locked&, Address start, std::size_t size, std::int64_t sign);

// Puts the segments under a new tensor into the capture's private pool, at the tensor's stack.
void make_segments_private(const Locked&, Address start, std::size_t size, SiteId tensor, CaptureId capture);
void return_segments_to_cache(const Locked&, CaptureId capture);

void forget_segments();

// captures.cpp: the latest capture that is under way on the device, or `none`.
CaptureId capture_under_way(const Locked&, int device);

}  // namespace stepleak::shim::cuda

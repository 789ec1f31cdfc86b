// The segments of PyTorch's cache. They are in no site, since their tensors are: what is left of them is
// cached, and fragmented where a tensor keeps the segment from being returned. Each piece of an expandable
// segment can be returned by itself, so it is a segment here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

void add_segment(const Locked&, std::uintptr_t start, std::size_t size, int device);
void remove_segment(const Locked&, std::uintptr_t start);

[[nodiscard]] bool lies_in_segments(const Locked&, std::uintptr_t start, std::size_t size);

// `sign` is 1 for a new tensor and -1 for one that has died.
void occupy_segments(const Locked&, std::uintptr_t start, std::size_t size, std::int64_t sign);

void forget_segments();

}  // namespace stepleak::shim::cuda

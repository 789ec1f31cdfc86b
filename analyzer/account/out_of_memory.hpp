// Why a request failed. docs/gpu.md gives the rules in words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "account/accounts.hpp"
#include "account/usage.hpp"

namespace stepleak::analyzer {

Blame assign_blame(const Shortage& shortage);

// What live bytes at like points have gained for good, if they rose at least so often and still did in the
// last third. A job can run out long before it has the points for a verdict.
std::int64_t lasting_gain(std::span<const std::int64_t> live, std::size_t least_rises);

// Whether a site takes the memory that a request for this device, or for pinned memory, lacked.
bool competes_for(Place place, const SiteHistory& site);

// Of the last request that failed, if any did.
std::optional<OutOfMemory> explain_out_of_memory(const ProcessUsage& usage, std::span<const Growth> growths,
                                                 std::span<const Drift> drifts, Symbolizer& symbolizer);

}  // namespace stepleak::analyzer

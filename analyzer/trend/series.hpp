#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "records/process.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {

struct Sample {
    double position = 0;  // In steps, trials or seconds.
    double bytes = 0;
    double blocks = 0;
};

// By ascending position, at any spacing. A value holds until the next sample, and the last sample ends the
// run.
using Series = std::vector<Sample>;

// Which of a sample's two values is meant.
using Measure = double Sample::*;

using Sites = std::vector<const SiteHistory*>;

// Reads sites at the ticks of an axis. A series has a sample only where its value changes, and at both ends,
// so the work grows with the size of the dump and not with sites times steps.
class Sampler {
public:
    // The axis is not empty.
    Sampler(const Process& process, Axis axis);

    [[nodiscard]] const Axis& axis() const { return axis_; }

    [[nodiscard]] Series series(const SiteHistory& site) const;
    [[nodiscard]] Series sum(std::span<const SiteHistory* const> sites) const;

    // The sum of each site's lowest value from each tick to the next, or to `end` after the last.
    [[nodiscard]] Series lows(std::span<const SiteHistory* const> sites, SnapshotIndex end) const;

    // The last tick at or before the position, or the first.
    [[nodiscard]] SnapshotIndex snapshot_at(double position) const;

private:
    Axis axis_;
    std::vector<std::uint32_t> next_tick_;  // By snapshot.
};

}  // namespace stepleak::analyzer

// Finds the sites of one process that still grow at the end of the run.
#pragma once

#include <map>
#include <vector>

#include "symbols/user_code.hpp"
#include "trend/scales.hpp"

namespace stepleak::analyzer {

// A site has at most one.
struct Growth {
    SiteId site = 0;
    Unit unit = Unit::step;
    double bytes_per_unit = 0;
    double blocks_per_unit = 0;
    SnapshotIndex first = 0;  // The stretch in which it grows.
    SnapshotIndex last = 0;
    double pinned_per_unit = 0;  // Free space that its blocks keep from being returned.

    [[nodiscard]] double lost_per_unit() const { return bytes_per_unit + pinned_per_unit; }
};

// Tests each site, then the sum of what is left of each line, then that of each pool.
std::vector<Growth> find_growth(const Process& process, const Scales& scales, UserLines& lines);

// The traced sites that have no growth, by line.
std::map<FrameId, Sites> sites_at_rest(const Process& process, const std::vector<Growth>& growths,
                                       UserLines& lines);

// The new highs of a site's blocks.
struct Climb {
    Live before;
    Live high;
    std::size_t rises = 0;
};

Climb climb_after(const SiteHistory& site, SnapshotIndex snapshot);

}  // namespace stepleak::analyzer

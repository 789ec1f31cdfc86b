// What was live at each pool's high-water mark, and when memory ran out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "account/resource_peaks.hpp"
#include "records/process.hpp"
#include "run/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// What one pool held when it held the most.
struct HighWater {
    std::int64_t bytes = 0;
    SnapshotIndex snapshot = 0;  // The last one by then.
    bool exact = false;          // False if it is only a lower bound, as after a kill.
    LiveSites sites;
};

// `peak` and `max-peak` both go by this.
std::map<Pool, HighWater> high_waters(const Process& process);

// The same, but a pool of tensors is taken when they had the most, whatever kernels had beside them.
std::map<Pool, HighWater> high_waters_of_tensors(const Process& process, std::map<Pool, HighWater> waters);

// The host's pools when they had the most together. Only their totals are known, so the sites of each are
// taken between those of the survey and those of its own peak.
std::map<Pool, HighWater> joint_high_water(const Process& process, SnapshotIndex survey);

// The sites of one line of the user's code, in one pool.
struct LiveLine {
    Live live;
    Site largest;  // Its rates are 0.
};

struct LiveSet {
    std::int64_t bytes = 0;
    std::vector<LiveLine> lines;  // The largest, in that order.
    std::size_t lines_left_out = 0;
    std::int64_t bytes_left_out = 0;
};

struct Peak {
    Pool pool;
    std::uint64_t steps_before = 0;
    double seconds = 0;
    bool exact = false;
    LiveSet set;
};

struct Peaks {
    std::vector<ResourcePeak> resources;
    std::optional<Composition> arrays;  // At their peak on the fullest device, or on the host without one.
    std::vector<Peak> pools;            // In the order of their resources, and the largest first.
    LiveSet at_failure;                 // In the memory that the last failed request asked for.
};

LiveSites live_at(const Process& process, SnapshotIndex snapshot,
                  const std::function<bool(const SiteHistory&)>& choose);

Peaks find_peaks(const Process& process, const Timeline& timeline, std::size_t most_lines,
                 Symbolizer& symbolizer);

}  // namespace stepleak::analyzer

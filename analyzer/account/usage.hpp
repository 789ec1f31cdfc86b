// What the accounts are built from: a process's gauges, over the steps, trials or time that are judged.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "run/timeline.hpp"
#include "trend/scales.hpp"

namespace stepleak::analyzer {

using Readings = std::vector<Reading>;

// How a figure rose in a stretch of the run.
struct Movement {
    Unit unit = Unit::step;
    double per_unit = 0;
    double from = 0;
    double to = 0;
    SnapshotIndex first = 0;
    SnapshotIndex last = 0;

    [[nodiscard]] double gain() const { return per_unit * (to - from); }
};

// The process has at least one snapshot.
struct ProcessUsage {
    const Process& process;
    const Timeline& timeline;
    const Scales& scales;
    const Gauges& gauges = process.gauges;

    [[nodiscard]] std::int64_t value(Gauge gauge, Place place, SnapshotIndex snapshot) const {
        return gauges.at(gauge, place, snapshot).value_or(0);
    }

    [[nodiscard]] bool has(Gauge gauge, Place place = {}) const {
        return !gauges.readings(gauge, place).empty();
    }

    // The free space of the host's allocators.
    [[nodiscard]] std::int64_t host_slack(SnapshotIndex snapshot) const {
        return value(Gauge::heap_slack_bytes, {}, snapshot) + value(Gauge::python_slack_bytes, {}, snapshot) +
               value(Gauge::pool_cached_bytes, {}, snapshot);
    }

    // A gauge's readings, each less what `less` gives for its snapshot.
    [[nodiscard]] Readings readings(Gauge gauge, Place place = {},
                                    const std::function<std::int64_t(SnapshotIndex)>& less = {}) const;

    // The first step, or the first snapshot of a process without steps.
    [[nodiscard]] SnapshotIndex first_at_work() const;

    // The last step, or the last snapshot of a process without steps.
    [[nodiscard]] SnapshotIndex last_at_work() const;

    // The growth that still goes on at the end, if it is more than the figure's noise.
    [[nodiscard]] std::optional<Movement> growth_in_bytes(const Readings& readings) const;
    [[nodiscard]] std::optional<Movement> growth_in_count(const Readings& readings) const;

    // The later half of what is judged, with no rate. None in a run that is too short.
    [[nodiscard]] std::optional<Movement> later_half() const;

    // At each point that is judged in this unit, which has a sampler.
    [[nodiscard]] Series series(const Readings& readings, Unit unit) const;

    // How long one step, trial or second takes.
    [[nodiscard]] double seconds_per(Unit unit) const;
};

// The last one at or before the snapshot, or else the first. Null if there is none.
const LiveBySite* census_at(const Censuses& censuses, SnapshotIndex snapshot);

// 0 for a null census.
std::int64_t bytes_in(const LiveBySite* census, const std::function<bool(SiteId)>& choose = {});

}  // namespace stepleak::analyzer

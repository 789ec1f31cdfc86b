// Places a process's snapshots on steps, trials and seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

struct Tick {
    SnapshotIndex snapshot = 0;
    double position = 0;
};

// Snapshots to compare with each other, by ascending snapshot and position.
using Axis = std::vector<Tick>;

struct Timeline {
    Axis steps;         // A worker's are its parent's.
    Axis trial_starts;  // Trial N starts at position N.
    Axis trial_points;  // One like point in each trial.
    std::uint64_t step_count = 0;
    std::uint64_t trial_count = 0;
    std::string step_boundary;  // In words.
    std::string trial_boundary;

    // How many steps, trials or seconds into the run any snapshot lies.
    [[nodiscard]] double position(const Process& process, Unit unit, SnapshotIndex snapshot) const;
};

// The kind of snapshot that counts as a step, if the process has any.
std::optional<Boundary> step_boundary(const ProcessInfo& info, const Settings& settings);

Timeline make_timeline(const Process& process, const Settings& settings);

// Finds `step:10`, `trial:2`, `mark:NAME`, `time:1.5`, `start` or `end`. Throws Error and says what there is.
SnapshotIndex find_snapshot(const Process& process, const Timeline& timeline, std::string_view moment);

}  // namespace stepleak::analyzer

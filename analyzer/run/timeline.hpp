// Places a process's snapshots on steps, trials and seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/quantity.hpp"
#include "records/process.hpp"
#include "run/selection.hpp"

namespace stepleak::analyzer {

// What a verdict needs.
inline constexpr std::uint64_t min_steps = 20;
inline constexpr std::uint64_t min_trials = 3;
inline constexpr double min_seconds = 10;

constexpr double seconds(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

struct Tick {
    SnapshotIndex snapshot = 0;
    double position = 0;
};

// Snapshots to compare with each other, by ascending snapshot and position.
using Axis = std::vector<Tick>;

// What was taken for a step and for a trial.
struct Boundaries {
    std::string steps;  // The words of their kind. Empty without steps of its own.
    bool follows_parent = false;
    TrialChoice trials = TrialChoice::none;
    std::string trial_name;  // The mark, or what is built.
};

struct Timeline {
    Axis steps;         // A worker's are its parent's.
    Axis trial_starts;  // Trial N starts at position N.
    Axis trial_points;  // One like point in each trial: its last step, or its end.
    bool points_are_steps = false;
    std::uint64_t step_count = 0;
    std::uint64_t trial_count = 0;
    Boundaries boundaries;

    // As opposed to marked by the job.
    [[nodiscard]] bool trials_are_detected() const { return boundaries.trials == TrialChoice::constructions; }

    // How many steps, trials or seconds into the run any snapshot lies.
    [[nodiscard]] double position(const Process& process, Unit unit, SnapshotIndex snapshot) const;
};

constexpr bool can_lead(StepRole role) { return role != StepRole::worker && role != StepRole::phase; }

// The kind that counts as steps. Null if the process has taken none.
const StepKind* chosen_steps(const ProcessInfo& info, const Selection& selection);

Timeline make_timeline(const Process& process, const Selection& selection);

struct StepTime {
    std::uint64_t monotonic_ns = 0;
    double position = 0;
};
using StepClock = std::vector<StepTime>;

// When a process took its steps, and the timeline of a child on the same host that takes none itself.
StepClock step_clock(const Process& process, const Timeline& timeline);
double steps_done(const StepClock& clock, std::uint64_t monotonic_ns);
Timeline follow_steps(const Process& process, const StepClock& clock);

// The timeline of a parent that starts one job after another, at these times on the monotonic clock.
Timeline follow_trials(const Process& process, std::span<const std::uint64_t> starts);

// The last snapshot taken by then, or the first. The process has at least one.
SnapshotIndex snapshot_at_time(const Process& process, std::uint64_t time_ns);

// Finds `step:10`, `trial:2`, `mark:NAME`, `time:1.5`, `start` or `end`. Throws Error and says what there is.
SnapshotIndex find_snapshot(const Process& process, const Timeline& timeline, std::string_view moment);

}  // namespace stepleak::analyzer

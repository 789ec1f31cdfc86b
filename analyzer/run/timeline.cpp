#include "run/timeline.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <set>
#include <tuple>

namespace stepleak::analyzer {
namespace {

bool is_before(const Tick& tick, SnapshotIndex snapshot) { return tick.snapshot < snapshot; }

// The last tick at or before the snapshot.
const Tick* tick_at(const Axis& axis, SnapshotIndex snapshot) {
    const auto later = std::lower_bound(axis.begin(), axis.end(), snapshot + 1, is_before);
    return later == axis.begin() ? nullptr : &*std::prev(later);
}

Axis numbered_ticks(const Process& process, Boundary boundary, StepKindId kind = 0) {
    Axis axis;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const Snapshot& snapshot = process.snapshots[index];
        const auto position = static_cast<double>(snapshot.number);
        if (snapshot.boundary != boundary || snapshot.step_kind != kind ||
            (!axis.empty() && position <= axis.back().position))
            continue;
        axis.push_back({index, position});
    }
    return axis;
}

Axis counted_ticks(const std::set<SnapshotIndex>& snapshots) {
    Axis axis;
    for (const SnapshotIndex index : snapshots) axis.push_back({index, static_cast<double>(axis.size() + 1)});
    return axis;
}

void find_trial_starts(const Process& process, const Selection& selection, Timeline& timeline) {
    TrialChoice choice = selection.trials;
    if (choice == TrialChoice::automatic) {
        const bool is_called = process.info.count(Boundary::explicit_trial) > 0;
        choice = is_called ? TrialChoice::explicit_calls : TrialChoice::constructions;
    }
    std::set<SnapshotIndex> starts;
    if (choice == TrialChoice::explicit_calls) {
        timeline.trial_starts = numbered_ticks(process, Boundary::explicit_trial);
    } else if (choice == TrialChoice::marks) {
        for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
            const Snapshot& snapshot = process.snapshots[index];
            if (snapshot.boundary == Boundary::mark && snapshot.label == selection.trial_mark)
                starts.insert(index);
        }
        timeline.trial_starts = counted_ticks(starts);
        timeline.boundaries.trial_name = selection.trial_mark;
    } else if (choice == TrialChoice::constructions && !process.trials.empty()) {
        for (const Trial& trial : process.trials) {
            if (const auto index = process.snapshot_at(trial.sequence)) starts.insert(*index);
        }
        timeline.trial_starts = counted_ticks(starts);
        timeline.boundaries.trial_name = process.trials[process.trials.size() / 2].what;
    }
    if (!timeline.trial_starts.empty()) timeline.boundaries.trials = choice;
}

Axis last_steps_of_trials(const Process& process, const Timeline& timeline) {
    Axis points;
    const Axis& starts = timeline.trial_starts;
    for (std::size_t trial = 0; trial < starts.size(); ++trial) {
        const auto end = trial + 1 < starts.size() ? starts[trial + 1].snapshot : process.snapshots.size();
        const Tick* step = tick_at(timeline.steps, static_cast<SnapshotIndex>(end - 1));
        if (step != nullptr && step->snapshot > starts[trial].snapshot) {
            points.push_back({step->snapshot, starts[trial].position});
        }
    }
    return points;
}

// A job may mark the ends of its trials, and then no trial follows the last mark.
bool ends_with_whole_trial(const Process& process, const Timeline& timeline) {
    return timeline.trials_are_detected() && process.snapshots.back().boundary == Boundary::exit &&
           timeline.trial_starts.back().snapshot + 1 < process.snapshots.size();
}

// The start of one trial is the end of the one before.
Axis ends_of_trials(const Process& process, const Timeline& timeline) {
    Axis points = timeline.trial_starts;
    if (points.empty()) return points;
    if (ends_with_whole_trial(process, timeline)) {
        points.push_back(
            {static_cast<SnapshotIndex>(process.snapshots.size() - 1), points.back().position + 1});
    }
    for (Tick& point : points) point.position -= 1;
    return points;
}

std::optional<SnapshotIndex> at_position(const Axis& axis, double position) {
    const auto found =
        std::find_if(axis.begin(), axis.end(), [&](const Tick& tick) { return tick.position == position; });
    return found == axis.end() ? std::nullopt : std::optional(found->snapshot);
}

SnapshotIndex find_numbered(const Axis& axis, std::string_view noun, std::uint64_t count, double number) {
    if (const auto found = at_position(axis, number); found && number >= 1) return *found;
    if (count == 0)
        throw Error(fmt::format("the run has no {}s; compare `start`, `end` or `time:SECONDS`", noun));
    const auto later =
        std::find_if(axis.begin(), axis.end(), [&](const Tick& tick) { return tick.position > number; });
    if (number >= 1 && later != axis.end()) {
        throw Error(fmt::format("{0} {1} has no snapshot; the next that has one is {0}:{2}", noun, number,
                                later->position));
    }
    throw Error(
        fmt::format("there is no snapshot of {0} {1}: the run has {0}s 1 to {2}", noun, number, count));
}

SnapshotIndex find_mark(const Process& process, std::string_view label) {
    std::set<std::string_view> labels;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const Snapshot& snapshot = process.snapshots[index];
        if (snapshot.boundary != Boundary::mark) continue;
        if (snapshot.label == label) return index;
        if (labels.size() < 10) labels.insert(snapshot.label);
    }
    throw Error(labels.empty() ? fmt::format("there is no mark '{}': the run has no marks", label)
                               : fmt::format("there is no mark '{}': the run has '{}'", label,
                                             fmt::join(labels, "', '")));
}

}  // namespace

double Timeline::position(const Process& process, Unit unit, SnapshotIndex snapshot) const {
    if (unit == Unit::second) return seconds(process.snapshots.at(snapshot).time_ns);
    if (unit == Unit::trial) {
        const Tick* point = tick_at(trial_points, snapshot);
        if (point != nullptr && point->snapshot == snapshot) return point->position;
    }
    const Tick* tick = tick_at(unit == Unit::step ? steps : trial_starts, snapshot);
    return tick == nullptr ? 0 : tick->position;
}

const StepKind* chosen_steps(const ProcessInfo& info, const Selection& selection) {
    const auto merit = [](const StepKind& kind) {
        return std::tuple(kind.role == StepRole::declared, kind.count >= min_steps, kind.priority);
    };
    const StepKind* best = nullptr;
    for (const auto& [id, kind] : info.step_kinds) {
        const bool is_allowed =
            selection.steps == "auto" ? can_lead(kind.role) : selection.steps == kind.name;
        if (is_allowed && kind.count > 0 && (best == nullptr || merit(kind) > merit(*best))) best = &kind;
    }
    return best;
}

Timeline make_timeline(const Process& process, const Selection& selection) {
    Timeline timeline;
    if (const StepKind* kind = chosen_steps(process.info, selection)) {
        timeline.steps = numbered_ticks(process, Boundary::step, kind->id);
        timeline.step_count = kind->count;
        timeline.boundaries.steps = kind->words;
    }
    find_trial_starts(process, selection, timeline);
    if (timeline.trial_starts.empty()) return timeline;
    timeline.trial_count = static_cast<std::uint64_t>(timeline.trial_starts.back().position);
    timeline.trial_points = last_steps_of_trials(process, timeline);
    timeline.points_are_steps =
        timeline.trial_points.size() >= std::min<std::uint64_t>(timeline.trial_count, min_trials);
    if (!timeline.points_are_steps) timeline.trial_points = ends_of_trials(process, timeline);
    return timeline;
}

StepClock step_clock(const Process& process, const Timeline& timeline) {
    StepClock clock;
    for (const Tick& step : timeline.steps) {
        clock.push_back(
            {process.info.monotonic_ns + process.snapshots[step.snapshot].time_ns, step.position});
    }
    return clock;
}

double steps_done(const StepClock& clock, std::uint64_t monotonic_ns) {
    const auto later = std::partition_point(
        clock.begin(), clock.end(), [&](const StepTime& step) { return step.monotonic_ns <= monotonic_ns; });
    return later == clock.begin() ? 0 : std::prev(later)->position;
}

Timeline follow_steps(const Process& process, const StepClock& clock) {
    Timeline timeline;
    if (clock.empty()) return timeline;
    const bool has_batches = process.info.steps_as(StepRole::worker) != nullptr;
    const auto position_of = [&](const Snapshot& snapshot) {
        return steps_done(clock, process.info.monotonic_ns + snapshot.time_ns);
    };
    Axis& steps = timeline.steps;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        if (has_batches ? !process.is_step_as(StepRole::worker, index)
                        : process.snapshots[index].boundary != Boundary::time)
            continue;
        const double position = position_of(process.snapshots[index]);
        if (!steps.empty() && steps.back().position == position) {
            // What a parent does once its child has finished belongs to no step.
            if (!has_batches && position == clock.back().position) break;
            steps.pop_back();
        }
        steps.push_back({index, position});
    }
    if (steps.empty()) return timeline;

    // A worker runs ahead and so rests during the last steps. Only a long rest shows that it has stopped
    // growing.
    const double at_exit = position_of(process.snapshots.back());
    const auto last = static_cast<SnapshotIndex>(process.snapshots.size() - 1);
    if (last > steps.back().snapshot &&
        at_exit - steps.back().position > 0.4 * (at_exit - steps.front().position)) {
        steps.push_back({last, at_exit});
    }
    timeline.step_count = static_cast<std::uint64_t>(at_exit - steps.front().position);
    timeline.boundaries.follows_parent = true;
    return timeline;
}

Timeline follow_trials(const Process& process, std::span<const std::uint64_t> starts) {
    Timeline timeline;
    for (std::size_t trial = 0; trial < starts.size() && !process.snapshots.empty(); ++trial) {
        const SnapshotIndex snapshot =
            snapshot_at_time(process, starts[trial] - std::min(starts[trial], process.info.monotonic_ns));
        // The first lies among the parent's imports.
        if (trial == 0 ||
            (!timeline.trial_starts.empty() && timeline.trial_starts.back().snapshot == snapshot))
            continue;
        timeline.trial_starts.push_back({snapshot, static_cast<double>(trial + 1)});
        timeline.trial_points.push_back({snapshot, static_cast<double>(trial)});
    }
    timeline.trial_count = starts.size();
    return timeline;
}

SnapshotIndex snapshot_at_time(const Process& process, std::uint64_t time_ns) {
    const auto later = std::upper_bound(
        process.snapshots.begin(), process.snapshots.end(), time_ns,
        [](std::uint64_t time, const Snapshot& snapshot) { return time < snapshot.time_ns; });
    return static_cast<SnapshotIndex>(std::max<std::ptrdiff_t>(later - process.snapshots.begin() - 1, 0));
}

SnapshotIndex find_snapshot(const Process& process, const Timeline& timeline, std::string_view moment) {
    if (process.snapshots.empty()) throw Error(fmt::format("{} holds no snapshot", process.info.path));
    if (moment == "start") return 0;
    if (moment == "end") return static_cast<SnapshotIndex>(process.snapshots.size() - 1);
    if (moment.starts_with("mark:")) return find_mark(process, moment.substr(5));

    const std::string_view kind = moment.substr(0, moment.find(':'));
    const std::string_view digits = moment.substr(std::min(kind.size() + 1, moment.size()));
    double number = -1;
    const bool is_number =
        std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end() && number >= 0;
    if (is_number && kind == "step") return find_numbered(timeline.steps, kind, timeline.step_count, number);
    if (is_number && kind == "trial") {
        const Axis& axis = timeline.trials_are_detected() ? timeline.trial_points : timeline.trial_starts;
        return find_numbered(axis, kind, timeline.trial_count, number);
    }
    if (is_number && kind == "time") {
        const double duration = seconds(process.info.duration_ns);
        if (number > duration)
            throw Error(fmt::format("there is no {}: the run lasted {:.2f} s", moment, duration));
        return snapshot_at_time(process, static_cast<std::uint64_t>(number * 1e9));
    }
    throw Error(
        fmt::format("cannot read '{}': write step:10, trial:2, mark:NAME, time:1.5, start or end", moment));
}

}  // namespace stepleak::analyzer

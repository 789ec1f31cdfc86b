#include "trend/scales.hpp"

#include <algorithm>
#include <iterator>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;

template <typename Keep>
Axis part_of(const Axis& axis, const Keep& keep) {
    Axis part;
    std::copy_if(axis.begin(), axis.end(), std::back_inserter(part), keep);
    return part;
}

// What is kept after each epoch rises once more after the last step. With three epochs, that rise is needed.
std::optional<Trend> find_trend_with_exit(const Process& process, const Sites& sites, const Series& by_step) {
    if (by_step.size() <= min_rises || process.snapshots.back().boundary != Boundary::exit)
        return std::nullopt;
    Sample at_exit{.position = by_step.back().position + 1};
    for (const SiteHistory* site : sites) {
        at_exit.bytes += static_cast<double>(site->changes.back().live.bytes);
        at_exit.blocks += static_cast<double>(site->changes.back().live.blocks);
    }
    if (sites.front()->stack == 0 || at_exit.bytes <= by_step.back().bytes) return std::nullopt;
    Series with_exit = by_step;
    with_exit.push_back(at_exit);
    return find_trend(with_exit, Unit::step);
}

// As far as that lies in the same trial.
Axis one_step_earlier(const Process& process, const Timeline& timeline, Axis last_steps) {
    for (Tick& point : last_steps) {
        const auto last = std::ranges::lower_bound(timeline.steps, point.snapshot, {}, &Tick::snapshot);
        if (last != timeline.steps.begin() &&
            timeline.position(process, Unit::trial, std::prev(last)->snapshot) == point.position)
            point.snapshot = std::prev(last)->snapshot;
    }
    return last_steps;
}

}  // namespace

Scales::Scales(const Process& process, const Timeline& timeline, std::map<Unit, double> warm_up)
    : process_(process), timeline_(timeline) {
    if (process.snapshots.empty()) return;
    add_steps(warm_up[Unit::step]);
    add_trials(warm_up[Unit::trial]);
    add_time(warm_up[Unit::second]);
}

void Scales::add_steps(double warm_up) {
    Axis axis = part_of(timeline_.steps, [&](const Tick& tick) { return tick.position > warm_up; });
    if (axis.size() < min_steps_shown) return;
    has_enough_steps_ = axis.back().position - axis.front().position + 1 >= min_steps;
    samplers_.try_emplace(Unit::step, process_, std::move(axis));
}

void Scales::add_trials(double warm_up) {
    // Without steps, the point at the end of the warm-up is what the first judged trial starts from.
    const double first = timeline_.points_are_steps ? warm_up + 1 : warm_up;
    Axis axis = part_of(timeline_.trial_points, [&](const Tick& tick) { return tick.position >= first; });
    // The last step of a run that was cut off is not like the last steps of the other trials.
    if (timeline_.points_are_steps && !process_.info.ended && axis.size() > min_trials) axis.pop_back();
    if (axis.size() < min_trials || static_cast<double>(timeline_.trial_count) - warm_up < min_trials) return;
    if (timeline_.points_are_steps) {
        trial_starts_.emplace(process_, part_of(timeline_.trial_starts, [&](const Tick& tick) {
                                  return tick.position >= axis.front().position &&
                                         tick.position <= axis.back().position;
                              }));
    }
    samplers_.try_emplace(Unit::trial, process_, std::move(axis));
}

// Time is for a program with no steps or trials, and for what follows them if that takes longer.
void Scales::add_time(double warm_up) {
    const auto& snapshots = process_.snapshots;
    const auto time_at = [&](SnapshotIndex index) { return seconds(snapshots[index].time_ns); };
    double start = warm_up;
    double needed = min_seconds;
    const auto start_after = [&](const Axis& axis) {
        start = std::max(start, time_at(axis.back().snapshot));
        needed = std::max(needed, time_at(axis.back().snapshot) - time_at(axis.front().snapshot));
    };
    const Axis& steps = timeline_.steps;
    // A few forward calls are no loop.
    if (!steps.empty() &&
        (timeline_.step_count >= min_steps || !process_.is_step_as(StepRole::call, steps.back().snapshot))) {
        start_after(steps);
    }
    if (timeline_.trial_starts.size() >= min_trials) start_after(timeline_.trial_starts);
    if (seconds(snapshots.back().time_ns) - start < needed) return;

    // Start-up is left out, unless the shim never saw it end.
    const bool has_started = snapshots.back().coverage != format::Coverage::none;
    Axis axis;
    for (SnapshotIndex index = 0; index < snapshots.size(); ++index) {
        if (time_at(index) < start || (has_started && snapshots[index].coverage == format::Coverage::none))
            continue;
        const double position = timeline_.position(process_, Unit::second, index);
        if (!axis.empty() && axis.back().position == position) axis.pop_back();
        axis.push_back({index, position});
    }
    samplers_.try_emplace(Unit::second, process_, std::move(axis));
}

const Sampler* Scales::sampler(Unit unit) const {
    return samplers_.contains(unit) ? &samplers_.at(unit) : nullptr;
}

bool Scales::suffices(Unit unit) const {
    return unit == Unit::step ? has_enough_steps_ : samplers_.contains(unit);
}

std::optional<Trend> Scales::by_trials(const Sites& sites) const {
    const Sampler& points = *sampler(Unit::trial);
    const Series series = points.sum(sites);
    if (!trial_starts_) {
        const bool ends_at_exit =
            process_.snapshots[points.axis().back().snapshot].boundary == Boundary::exit;
        return ends_at_exit ? find_trend_before_cleanup(series, Unit::trial)
                            : find_trend(series, Unit::trial);
    }
    // A sweep over ever larger models grows from one last step to the next too, but it leaves nothing behind.
    if (series.back().bytes == std::ranges::min(series, {}, &Sample::bytes).bytes ||
        !find_trend(trial_starts_->lows(sites, points.axis().back().snapshot), Unit::trial))
        return std::nullopt;
    if (const auto trend = find_trend(series, Unit::trial)) return trend;
    // Where another thread frees a step's input, one last step may have a buffer less than the others.
    const Sampler earlier(process_, one_step_earlier(process_, timeline_, points.axis()));
    return find_trend(earlier.sum(sites), Unit::trial);
}

bool Scales::arrives_step_by_step(const Series& by_step) const {
    const Floor floor(by_step, &Sample::bytes);
    const Axis& starts = timeline_.trial_starts;
    double gain = 0;
    double gain_inside = 0;
    std::size_t rises_inside = 0;
    std::size_t trials_with_rises = 0;
    auto next_start = starts.begin();
    const auto steps_before = [&](const Tick& start) {
        return timeline_.position(process_, Unit::step, start.snapshot);
    };
    for (const Floor::Rise& rise : floor.rises()) {
        const auto before = next_start;
        while (next_start != starts.end() && steps_before(*next_start) < rise.position) ++next_start;
        trials_with_rises += next_start != before ? 1 : 0;
        gain += rise.gain;
        if (next_start != starts.begin() &&
            rise.position <= steps_before(*std::prev(next_start)) + set_up_steps)
            continue;
        gain_inside += rise.gain;
        ++rises_inside;
    }
    return gain_inside >= min_gain_share_in_steps * gain &&
           rises_inside >= min_rises_per_trial * trials_with_rises;
}

std::optional<Scales::Reading> Scales::by_steps_or_trials(const Sites& sites) const {
    const bool has_trials = sampler(Unit::trial) != nullptr;
    if (const Sampler* steps = sampler(Unit::step);
        steps != nullptr && (suffices(Unit::step) || !has_trials)) {
        const Series series = steps->sum(sites);
        auto trend = find_trend_before_cleanup(series, Unit::step);
        if (!trend && !has_trials) trend = find_trend_with_exit(process_, sites, series);
        if (trend && (!has_trials || arrives_step_by_step(series))) return Reading{Unit::step, *trend};
    }
    const auto trend = has_trials ? by_trials(sites) : std::nullopt;
    return trend ? std::optional(Reading{Unit::trial, *trend}) : std::nullopt;
}

std::optional<Scales::Reading> Scales::by_time(const Sites& sites) const {
    const auto trend = find_trend_before_cleanup(sampler(Unit::second)->sum(sites), Unit::second);
    return trend ? std::optional(Reading{Unit::second, *trend}) : std::nullopt;
}

}  // namespace stepleak::analyzer

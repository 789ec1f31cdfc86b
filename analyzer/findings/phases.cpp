#include "findings/phases.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// The most that the sites, resident memory or a counted resource gain in the later half of the steps, as a
// share of what would be worth a closer look.
double gain_within(const Process& process, const Axis& steps, double least_bytes) {
    const SnapshotIndex middle = steps[steps.size() / 2].snapshot;
    const SnapshotIndex last = steps.back().snapshot;
    double in_sites = 0;
    for (const SiteHistory& site : process.sites)
        in_sites += std::max(static_cast<double>(site.at(last).bytes - site.at(middle).bytes), 0.0);
    const auto gain = [&](Gauge gauge) {
        return static_cast<double>(process.gauges.at(gauge, {}, last).value_or(0) -
                                   process.gauges.at(gauge, {}, middle).value_or(0));
    };
    const double counted = std::max({gain(Gauge::descriptors), gain(Gauge::threads), gain(Gauge::children)});
    return 2 * std::max({in_sites / least_bytes, gain(Gauge::anonymous_bytes) / thresholds::min_drift_bytes,
                         counted / thresholds::min_drift_count});
}

Timeline with_steps(Axis steps) {
    Timeline timeline;
    timeline.step_count = static_cast<std::uint64_t>(steps.back().position - steps.front().position) + 1;
    timeline.steps = std::move(steps);
    return timeline;
}

bool is_long_enough(const Axis& steps) {
    return steps.size() >= thresholds::min_steps_shown &&
           steps.back().position - steps.front().position + 1 >= min_steps;
}

void add_trials(const Subject& subject, std::vector<PartOfRun>& phases) {
    const Axis& starts = subject.timeline.trial_starts;
    const Axis& all = subject.timeline.steps;
    const auto& warm_up = subject.limits.warm_up;
    if (starts.size() < 2) return;
    std::multimap<double, Axis, std::greater<>> by_gain;
    for (auto start = starts.begin(); start != starts.end(); ++start) {
        if (warm_up.contains(Unit::trial) && start->position <= warm_up.at(Unit::trial)) continue;
        const auto after = [&](Axis::const_iterator trial) {
            return trial == starts.end()
                       ? all.end()
                       : std::ranges::upper_bound(all, trial->snapshot, {}, &Tick::snapshot);
        };
        Axis steps(after(start), after(std::next(start)));
        if (!is_long_enough(steps)) continue;
        const double least =
            subject.limits.tightest(Unit::step) * (steps.back().position - steps.front().position) / 2;
        if (const double gain = gain_within(subject.process, steps, std::max(least, 1.0)); gain >= 1)
            by_gain.emplace(gain, std::move(steps));
    }
    for (auto& [gain, steps] : by_gain) {
        if (phases.size() == thresholds::max_trials_judged_alone) break;
        phases.push_back({Phase::trial, with_steps(std::move(steps))});
    }
}

// The calls after the last step, counted from 1. Their kind changes if the optimizer dies among them.
Axis calls_after_steps(const Process& process, SnapshotIndex last_step) {
    std::map<StepKindId, Axis> by_kind;
    for (SnapshotIndex index = last_step + 1; index < process.snapshots.size(); ++index) {
        if (!process.is_step_as(StepRole::phase, index) && !process.is_step_as(StepRole::call, index))
            continue;
        Axis& calls = by_kind[process.snapshots[index].step_kind];
        const auto number = static_cast<double>(process.snapshots[index].number);
        if (calls.empty() || number > calls.back().position) calls.push_back({index, number});
    }
    Axis longest;
    for (auto& [kind, calls] : by_kind) {
        if (calls.size() > longest.size()) longest = std::move(calls);
    }
    const double before = longest.empty() ? 0 : longest.front().position - 1;
    for (Tick& call : longest) call.position -= before;
    return longest;
}

}  // namespace

std::vector<PartOfRun> find_phases(const Subject& subject) {
    std::vector<PartOfRun> phases;
    if (subject.timeline.steps.empty() || subject.timeline.boundaries.follows_parent) return phases;
    add_trials(subject, phases);
    Axis calls = calls_after_steps(subject.process, subject.timeline.steps.back().snapshot);
    if (is_long_enough(calls) && gain_within(subject.process, calls, thresholds::min_gain_of_evaluation) >= 1)
        phases.push_back({Phase::evaluation, with_steps(std::move(calls))});
    return phases;
}

std::optional<Timeline> trials_before_fall(const Subject& subject) {
    const Axis& points = subject.timeline.trial_points;
    if (!subject.scales.suffices(Unit::trial)) return std::nullopt;
    const std::vector live = live_bytes(subject.process, [](const SiteHistory&) { return true; });
    std::vector<std::int64_t> totals;
    for (const Tick& point : points) totals.push_back(live[point.snapshot]);
    const auto top = std::ranges::max_element(totals);
    const std::size_t count = top - totals.begin() + 1;
    if (count < min_trials || 2 * count <= totals.size() ||
        2 * (*top - *std::min_element(top, totals.end())) < *top - totals.front())
        return std::nullopt;
    Timeline timeline = subject.timeline;
    for (Axis* axis : {&timeline.steps, &timeline.trial_starts, &timeline.trial_points})
        std::erase_if(*axis, [&](const Tick& tick) { return tick.snapshot > points[count - 1].snapshot; });
    return timeline;
}

void gather_collected(const Subject& subject, std::span<const Growth> growths, SnapshotIndex after_fall,
                      std::vector<Draft>& causes) {
    const auto is_cycle = [](const Draft& cause) { return cause.holder.kind == HolderKind::cycle; };
    const auto garbage = std::ranges::max_element(
        causes, {}, [&](const Draft& cause) { return std::pair(is_cycle(cause), rate_of(cause, growths)); });
    if (garbage == causes.end() || !is_cycle(*garbage)) return;
    const auto fell = [&](std::size_t index) {
        const SiteHistory& site = *subject.process.site(growths[index].site);
        return site.at(after_fall).bytes <
               std::midpoint(site.at(growths[index].first).bytes, site.at(growths[index].last).bytes);
    };
    std::set<std::size_t> named;
    for (Draft& cause : causes) {
        if (cause.holder.handle.reach != Handle::Reach::own && &cause != &*garbage)
            std::erase_if(cause.growths, fell);
        named.insert(cause.growths.begin(), cause.growths.end());
    }
    for (std::size_t index = 0; index < growths.size(); ++index) {
        if (!named.contains(index) && fell(index)) garbage->growths.push_back(index);
    }
    garbage->first_is_cause = true;  // The largest may be the blocks without a stack.
    std::ranges::stable_sort(garbage->growths, std::greater{}, [&](std::size_t index) {
        return std::pair(subject.process.site(growths[index].site)->stack != 0,
                         growths[index].bytes_per_unit);
    });
}

}  // namespace stepleak::analyzer

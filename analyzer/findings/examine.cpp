#include "findings/examine.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "account/accounts.hpp"
#include "findings/communicators.hpp"
#include "findings/findings.hpp"
#include "findings/known_stores.hpp"
#include "holders/explain.hpp"
#include "trend/search.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

Sites all_sites(const Process& process) {
    Sites sites;
    sites.reserve(process.sites.size());
    for (const SiteHistory& site : process.sites) sites.push_back(&site);
    return sites;
}

Axis every_snapshot(const Process& process) {
    Axis axis;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const double time = seconds(process.snapshots[index].time_ns);
        if (!axis.empty() && axis.back().position == time) axis.pop_back();
        axis.push_back({index, time});
    }
    return axis;
}

void describe_memory(const Subject& subject, ProcessSummary& summary) {
    const Process& process = subject.process;
    const Sampler whole_run(process, every_snapshot(process));
    for (const Sample& total : whole_run.sum(all_sites(process))) {
        summary.peak_bytes =
            std::max(summary.peak_bytes, static_cast<std::int64_t>(std::clamp(total.bytes, 0.0, 1e18)));
    }
    const Sampler* steps = subject.scales.sampler(Unit::step);
    summary.curve_unit = steps != nullptr ? Unit::step : Unit::second;
    std::map<Domain, Sites> domains;
    for (const SiteHistory& site : process.sites) domains[site.pool.domain].push_back(&site);
    for (const auto& [domain, sites] : domains) {
        summary.curves[domain] = thin_curve((steps != nullptr ? *steps : whole_run).sum(sites));
    }
    const Axis& starts = subject.timeline.trial_starts;
    for (std::size_t trial = 0; trial < starts.size(); trial += 1 + starts.size() / 256) {
        summary.trial_starts.push_back(
            subject.timeline.position(process, summary.curve_unit, starts[trial].snapshot));
    }
}

// A traced site is counted to the byte. Where small blocks had no site, a leak had to outgrow the swings of
// their sum, and by time it cannot be told from the imports.
double sensitivity(const Subject& subject, Unit unit) {
    const Sampler& sampler = *subject.scales.sampler(unit);
    const Axis& axis = sampler.axis();
    double smallest = subject.limits.smallest_reported(unit);
    const bool was_traced =
        subject.process.snapshots[axis.back().snapshot].coverage != format::Coverage::none;
    const double span = axis.back().position - axis.front().position;
    if (was_traced || span <= 0) return smallest;
    for (const SiteHistory& site : subject.process.sites) {
        if (site.stack != 0) continue;
        const Floor floor(sampler.series(site), &Sample::bytes);
        const double gain = unit == Unit::second ? floor.at(floor.end()) - floor.at(floor.start()) : 0;
        smallest = std::max(smallest, std::max(thresholds::min_gain_over_swing * floor.swing(), gain) / span);
    }
    return smallest;
}

// Most object graphs are taken early. A warm-up must not hide them, or holders would depend on it.
std::vector<Growth> from_their_start(const Subject& subject, std::vector<Growth> growths) {
    if (subject.limits.warm_up.empty() || growths.empty()) return growths;

    const Scales whole_run(subject.process, subject.timeline, {});
    std::map<SiteId, SnapshotIndex> starts;
    for (const Growth& growth : find_growth(subject.process, whole_run, subject.lines))
        starts[growth.site] = growth.first;
    for (Growth& growth : growths) {
        if (const auto start = starts.find(growth.site); start != starts.end())
            growth.first = std::min(growth.first, start->second);
    }
    return growths;
}

// What the sites keep gaining after the last step, as in an evaluation. One pass over a data set may well
// collect its results, so that is only worth a note.
std::int64_t gain_after_steps(const Subject& subject, const Sites& sites) {
    if (subject.timeline.steps.empty() || subject.scales.suffices(Unit::second)) return 0;
    const SnapshotIndex last_step = subject.timeline.steps.back().snapshot;
    std::int64_t gain = 0;
    for (const SiteHistory* site : sites) {
        if (subject.lines.is_in_import(site->stack)) continue;
        const Live before = site->at(last_step);
        Live most = before;
        std::size_t rises = 0;
        for (const Change& change : site->changes) {
            if (change.snapshot <= last_step || change.live.blocks <= most.blocks) continue;
            most = change.live;
            ++rises;
        }
        if (rises < thresholds::min_rises ||
            most.blocks - before.blocks < static_cast<std::int64_t>(min_steps))
            continue;
        gain += most.bytes - before.bytes;
    }
    return gain;
}

// Its place is left empty.
std::optional<remark::NearMiss> find_near_miss(const Subject& subject, const Sites& sites,
                                               const Settling& settling) {
    using Kind = remark::NearMiss::Kind;
    const auto in_trial = subject.scales.within_last_trial(sites);
    if (in_trial && in_trial->bytes_per_unit > subject.limits.overall.at(Unit::step)) {
        return {{Kind::freed_with_trial, in_trial->bytes_per_unit, {}}};
    }
    if (const std::int64_t gain = gain_after_steps(subject, sites);
        gain >= thresholds::min_bytes_after_steps) {
        return {{Kind::after_last_step, static_cast<double>(gain), {}}};
    }
    if (settling.bytes < thresholds::min_plateau_bytes) return std::nullopt;
    // The search has dropped no other site that has a trend of its own.
    double transferred = 0;
    for (const SiteHistory* site : sites) {
        const auto reading = subject.scales.by_steps_or_trials({site});
        if (reading && reading->unit == Unit::step) transferred += reading->trend.bytes_per_unit;
    }
    if (transferred <= subject.limits.overall.at(Unit::step)) return std::nullopt;
    return {{Kind::beside_a_loss, transferred, {}}};
}

// Adds what has levelled off, and a note for each line that another run might show to leak.
void describe_near_misses(const Subject& subject, const std::vector<Growth>& growths,
                          Examination& examination) {
    const Unit unit = subject.scales.sampler(Unit::step) != nullptr ? Unit::step : Unit::second;
    const Sampler* sampler = subject.scales.sampler(unit);
    if (sampler == nullptr) return;
    for (const auto& [line, sites] : sites_at_rest(subject.process, growths, subject.lines)) {
        const Settling settling = find_settling(sampler->sum(sites));
        if (auto miss = find_near_miss(subject, sites, settling)) {
            miss->place = place_of(subject, sites.front()->stack);
            examination.notes.emplace_back(std::move(*miss));
        } else if (settling.bytes >= thresholds::min_plateau_bytes) {
            examination.plateaus.push_back(
                {place_of(subject, sites.front()->stack), settling.bytes, unit, settling.position});
        }
    }
}

}  // namespace

Examination examine(const Process& process, const Timeline& timeline, const Limits& limits,
                    Symbolizer& symbolizer, ProcessSummary& summary) {
    if (process.snapshots.empty()) return {};
    const Scales scales(process, timeline, limits.warm_up);
    UserLines lines(process);
    const Subject subject{process, timeline, scales, limits, lines, symbolizer};
    describe_memory(subject, summary);
    for (const Unit unit : all_units) {
        if (scales.suffices(unit)) summary.sensitivity[unit] = sensitivity(subject, unit);
    }

    const std::vector<Growth> growths = find_growth(process, scales, lines);
    std::vector<Growth> rest = growths;
    const std::vector<Finding> bounded = take_bounded_stores(subject, rest);
    summary.accounts = build_accounts(process, timeline, rest, symbolizer);
    const std::vector<Finding> unbounded = take_unbounded_stores(subject, rest);
    Explanation explanation = explain(process, timeline, from_their_start(subject, rest));
    std::vector<Draft> causes;
    causes.reserve(explanation.causes.size());
    for (Cause& cause : explanation.causes) causes.push_back({std::move(cause)});
    gather_communicators(subject, rest, causes);

    Examination examination;
    examination.findings = make_findings(subject, rest, std::move(causes));
    for (const std::vector<Finding>* known : {&unbounded, &bounded})
        examination.findings.insert(examination.findings.end(), known->begin(), known->end());
    examination.notes = std::move(explanation.notes);
    examination.warnings = std::move(explanation.warnings);
    describe_near_misses(subject, growths, examination);
    return examination;
}

}  // namespace stepleak::analyzer

#include "findings/examine.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "account/accounts.hpp"
#include "findings/bounds.hpp"
#include "findings/communicators.hpp"
#include "findings/findings.hpp"
#include "findings/ids.hpp"
#include "findings/known_stores.hpp"
#include "findings/near_misses.hpp"
#include "findings/phases.hpp"
#include "findings/recompilations.hpp"
#include "holders/explain.hpp"
#include "trend/search.hpp"
#include "trend/sleeps.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

Axis every_snapshot(const Process& process, const Timeline& timeline) {
    Axis axis;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const double time = timeline.position(process, Unit::second, index);
        if (!axis.empty() && axis.back().position == time) axis.pop_back();
        axis.push_back({index, time});
    }
    return axis;
}

void describe_memory(const Subject& subject, ProcessSummary& summary) {
    const Process& process = subject.process;
    const Sampler whole_run(process, every_snapshot(process, subject.timeline));
    const Sampler* steps = subject.scales.sampler(Unit::step);
    summary.curve_unit = steps != nullptr ? Unit::step : Unit::second;
    std::map<Domain, Sites> domains;
    for (const SiteHistory& site : process.sites) domains[site.pool.domain].push_back(&site);
    std::vector<Total> all(process.snapshots.size());
    for (const auto& [domain, sites] : domains) {
        const Sampler& sampler = steps != nullptr ? *steps : whole_run;
        const std::vector<Total> totals = sampler.totals_of(sites);
        summary.curves[domain] = thin_curve(sampler.series(totals));
        for (std::size_t index = 0; index < all.size(); ++index) all[index].bytes += totals[index].bytes;
    }
    for (const Sample& total : whole_run.series(all)) {
        summary.peak_bytes =
            std::max(summary.peak_bytes, static_cast<std::int64_t>(std::clamp(total.bytes, 0.0, 1e18)));
    }
    const Axis& starts = subject.timeline.trial_starts;
    for (std::size_t trial = 0; trial < starts.size(); trial += 1 + starts.size() / 256) {
        summary.trial_starts.push_back(
            subject.timeline.position(process, summary.curve_unit, starts[trial].snapshot));
    }
}

// A process that waited has one jump between two snapshots, which is no rate.
double rate_in_later_half(const Sampler& sampler, const Floor& floor) {
    const double middle = floor.end() - floor.length() / 2;
    double largest_jump = 0;
    for (std::size_t next = 1; next < sampler.axis().size(); ++next) {
        const double from = std::max(sampler.axis()[next - 1].position, middle);
        largest_jump =
            std::max(largest_jump, floor.gain(from, std::max(sampler.axis()[next].position, from)));
    }
    return (floor.gain(middle, floor.end()) - largest_jump) / (floor.end() - middle);
}

// A traced site is counted to the byte. Where small blocks had no site, a leak had to outgrow the swings of
// their sum. By time those are mostly imports, and it is only hidden if they go on into the later half.
double sensitivity(const Subject& subject, Unit unit) {
    const Sampler& sampler = *subject.scales.sampler(unit);
    const Axis& axis = sampler.axis();
    double smallest = subject.limits.smallest_reported(unit);
    const bool was_traced =
        subject.process.snapshots[axis.back().snapshot].coverage != format::Coverage::none &&
        (unit != Unit::step || !has_overslept(subject.process, axis));
    const double span = axis.back().position - axis.front().position;
    if (was_traced || span <= 0) return smallest;
    for (const SiteHistory& site : subject.process.sites) {
        if (site.stack != 0) continue;
        const Floor floor(sampler.series(site), &Sample::bytes);
        smallest =
            std::max(smallest, unit == Unit::second ? rate_in_later_half(sampler, floor)
                                                    : thresholds::min_gain_over_swing * floor.swing() / span);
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

// What grows in the whole run, or in a part of it.
struct Stretch {
    std::vector<Growth> growths;
    Judgement judgement;
    std::vector<Finding> findings;
    Explanation explanation;
};

// `after_fall` is for a stretch that a collection ends.
Stretch judge_stretch(const Subject& subject, std::vector<Growth> growths, const LoadParent& load_parent,
                      std::optional<SnapshotIndex> after_fall = {}) {
    Stretch stretch;
    stretch.judgement = judge_accounts({subject.process, subject.timeline, subject.scales}, growths);
    stretch.growths = growths;
    drop_conversions(subject, growths);
    const std::vector<Finding> bounded = take_bounded_stores(subject, growths);
    const std::vector<Finding> unbounded = take_unbounded_stores(subject, growths);
    stretch.explanation = explain(subject.process, subject.timeline, from_their_start(subject, growths));
    std::vector<Draft> causes;
    for (Cause& cause : std::exchange(stretch.explanation.causes, {})) causes.push_back({std::move(cause)});
    gather_communicators(subject, growths, causes);
    gather_recompilations(subject, growths, causes);
    if (after_fall) gather_collected(subject, growths, *after_fall, causes);

    std::vector<Finding>& findings = stretch.findings = make_findings(subject, growths, std::move(causes));
    std::ranges::for_each(findings, excuse_passing_call);
    for (const std::vector<Finding>* known : {&unbounded, &bounded})
        findings.insert(findings.end(), known->begin(), known->end());
    std::ranges::for_each(findings, find_end);
    add_drift_findings(subject, stretch.judgement.leads, load_parent, findings);
    std::ranges::for_each(findings, find_end);
    return stretch;
}

std::set<SiteId> sites_of(const Stretch& stretch) {
    std::set<SiteId> sites;
    for (const Growth& growth : stretch.growths) sites.insert(growth.site);
    return sites;
}

// Adds what a part of the run shows, and the rest has not. Small growth is left to the whole run.
void judge_phase(const Subject& whole, const PartOfRun& part, const LoadParent& load_parent, Stretch& known) {
    Limits limits = whole.limits;
    if (part.phase == Phase::evaluation) limits.warm_up.clear();
    limits.warm_up[Unit::second] = std::numeric_limits<double>::infinity();
    const Scales scales(whole.process, part.timeline, limits.warm_up);
    if (!scales.suffices(Unit::step)) return;
    limits.warm_up.clear();
    const Subject subject{whole.process, part.timeline, scales, limits, whole.lines, whole.symbolizer};
    const std::set<SiteId> taken = sites_of(known);
    std::vector<Growth> growths = find_growth(whole.process, scales, whole.lines);
    double known_rate = 0;
    for (const Growth& growth : growths)
        known_rate += taken.contains(growth.site) ? growth.bytes_per_unit : 0;
    std::erase_if(growths, [&](const Growth& growth) { return taken.contains(growth.site); });
    Stretch stretch = judge_stretch(subject, std::move(growths), load_parent);
    known.growths.insert(known.growths.end(), stretch.growths.begin(), stretch.growths.end());

    std::set<std::string> places;
    for (const Finding& finding : known.findings) {
        if (finding.as<Drift>() != nullptr || finding.phase != Phase::whole_run)
            places.insert(signature_of(finding) + line_of(finding));
    }
    bool has_added = false;
    for (Finding& finding : stretch.findings) {
        const bool is_counted = finding.count_per_unit() > 0;
        // The total rises with the known sites too, though they are left out here.
        const bool is_theirs =
            finding.sites.empty() && !is_counted && 2 * known_rate >= finding.bytes_per_unit;
        const bool is_known = is_theirs || places.contains(signature_of(finding) + line_of(finding)) ||
                              (is_counted && std::ranges::any_of(known.findings, [&](const Finding& one) {
                                   return one.count_per_unit() > 0;
                               }));
        const bool is_small =
            finding.bytes_per_unit < limits.tightest(Unit::step) / 4 ||
            (part.phase == Phase::evaluation &&
             finding.bytes_per_unit * (finding.to - finding.from) < thresholds::min_gain_of_evaluation);
        if (is_known || (is_small && !is_counted)) continue;
        finding.phase = part.phase;
        known.findings.push_back(std::move(finding));
        has_added = true;
    }
    for (const Account& account : stretch.judgement.accounts) {
        const auto same = std::ranges::find(known.judgement.accounts, account.resource, &Account::resource);
        if (has_added && account.grows && same != known.judgement.accounts.end() && !same->grows)
            *same = account;
    }
}

// The collector goes by the number of objects, so models that wait for it fill memory first in a larger job.
void judge_garbage_of_trials(const Subject& whole, const LoadParent& load_parent, Stretch& known) {
    const std::optional<Timeline> timeline = trials_before_fall(whole);
    if (!timeline) return;
    const Scales scales(whole.process, *timeline, whole.limits.warm_up);
    const Subject subject{whole.process, *timeline, scales, whole.limits, whole.lines, whole.symbolizer};
    const std::set<SiteId> taken = sites_of(known);
    std::vector<Growth> growths = find_growth(whole.process, scales, whole.lines);
    std::erase_if(growths,
                  [&](const Growth& one) { return one.unit != Unit::trial || taken.contains(one.site); });
    const SnapshotIndex after_fall = whole.timeline.trial_points.back().snapshot;
    for (Finding& finding : judge_stretch(subject, std::move(growths), load_parent, after_fall).findings) {
        if (finding.holder.kind != HolderKind::cycle || finding.end) continue;
        // Resident memory rose with the garbage, and stayed.
        std::erase_if(known.findings, [&](const Finding& other) {
            return other.sites.empty() && other.count_per_unit() == 0 && other.unit == Unit::trial &&
                   other.bytes_per_unit <= 2 * finding.bytes_per_unit;
        });
        known.findings.push_back(std::move(finding));
    }
}

// What has an end fills nothing.
std::map<Resource, Filling> fillings_of(std::span<const Finding> findings, const ProcessUsage& usage) {
    std::map<Resource, Filling> fillings;
    for (const Finding& finding : findings) {
        if (finding.end || (finding.excuse && finding.excuse->is_bound())) continue;
        for (const auto& [resource, rate] : finding.by_resource) {
            Pace& pace = fillings[resource].at(static_cast<std::size_t>(finding.unit));
            pace.per_unit += rate;
            pace.per_second += rate / usage.seconds_per(finding.unit);
        }
    }
    return fillings;
}

}  // namespace

Examination examine(const Process& process, const Timeline& timeline, const Limits& limits,
                    Symbolizer& symbolizer, const LoadParent& load_parent, ProcessSummary& summary) {
    if (process.snapshots.empty()) return {};
    const Scales scales(process, timeline, limits.warm_up);
    UserLines lines(process);
    const Subject subject{process, timeline, scales, limits, lines, symbolizer};
    const ProcessUsage usage{process, timeline, scales};
    for (const Unit unit : all_units) {
        if (scales.suffices(unit)) summary.sensitivity[unit] = sensitivity(subject, unit);
        summary.seconds_per[unit] = usage.seconds_per(unit);
    }

    Stretch all = judge_stretch(subject, find_growth(process, scales, lines), load_parent);
    for (const PartOfRun& part : find_phases(subject)) judge_phase(subject, part, load_parent, all);
    judge_garbage_of_trials(subject, load_parent, all);
    describe_memory(subject, summary);
    summary.accounts =
        build_accounts(usage, all.judgement, all.growths, fillings_of(all.findings, usage), symbolizer);

    Examination examination;
    examination.findings = std::move(all.findings);
    examination.notes = std::move(all.explanation.notes);
    examination.warnings = std::move(all.explanation.warnings);
    describe_near_misses(subject, all.growths, examination);
    return examination;
}

}  // namespace stepleak::analyzer

#include "detect/examine.hpp"

#include <algorithm>
#include <map>

#include "accounts/accounts.hpp"
#include "accounts/communicators.hpp"
#include "detect/attention_graphs.hpp"
#include "detect/bounded_buffers.hpp"
#include "detect/findings.hpp"
#include "detect/floor.hpp"
#include "detect/near_misses.hpp"
#include "detect/python_spares.hpp"
#include "detect/search.hpp"
#include "explain/explain.hpp"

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
    for (const SiteHistory& site : process.sites) domains[site.domain].push_back(&site);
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
    double smallest = smallest_reported(subject.limits, unit);
    const bool was_traced =
        subject.process.snapshots[axis.back().snapshot].coverage != format::Coverage::none;
    const double span = axis.back().position - axis.front().position;
    if (was_traced || span <= 0) return smallest;
    for (const SiteHistory& site : subject.process.sites) {
        if (site.stack != 0) continue;
        const Floor floor(sampler.series(site), &Sample::bytes);
        const double gain = unit == Unit::second ? floor.at(floor.end()) - floor.at(floor.start()) : 0;
        smallest = std::max(smallest, std::max(4 * floor.swing(), gain) / span);
    }
    return smallest;
}

// Most object graphs are taken early. A warm-up must not hide them, or holders and ids would depend on it.
std::vector<Growth> from_their_start(const Subject& subject, Settings settings, std::vector<Growth> growths) {
    if (settings.warm_up.empty() || growths.empty()) return growths;
    settings.warm_up.clear();
    const Scales whole_run(subject.process, subject.timeline, settings);
    std::map<SiteId, SnapshotIndex> starts;
    for (const Growth& growth : find_growth(subject.process, whole_run, subject.lines))
        starts[growth.site] = growth.first;
    for (Growth& growth : growths) {
        if (const auto start = starts.find(growth.site); start != starts.end())
            growth.first = std::min(growth.first, start->second);
    }
    return growths;
}

}  // namespace

Examination examine(const Process& process, const Timeline& timeline, const Settings& settings,
                    Symbolizer& symbolizer, ProcessSummary& summary) {
    if (process.snapshots.empty()) return {};
    const Scales scales(process, timeline, settings);
    UserLines lines(process);
    const Subject subject{process, timeline, scales, settings.limits, lines, symbolizer};
    describe_memory(subject, summary);
    for (const Unit unit : all_units) {
        if (scales.suffices(unit)) summary.sensitivity[unit] = sensitivity(subject, unit);
    }

    const std::vector<Growth> growths = find_growth(process, scales, lines);
    std::vector<Growth> rest = growths;
    const std::vector<Finding> buffers = take_bounded_buffers(subject, rest);
    const std::vector<Finding> spares = take_python_spares(subject, rest);
    summary.accounts = settle_accounts(process, timeline, rest, symbolizer);
    const std::vector<Finding> attention = take_attention_graphs(subject, rest);
    Explanation explanation = explain(process, timeline, from_their_start(subject, settings, rest));
    gather_communicators(process, timeline, rest, explanation);
    Examination examination;
    examination.findings = make_findings(subject, rest, std::move(explanation.causes));
    for (const std::vector<Finding>* known : {&attention, &buffers, &spares})
        examination.findings.insert(examination.findings.end(), known->begin(), known->end());
    examination.notes = std::move(explanation.notes);
    examination.warnings = std::move(explanation.warnings);
    describe_near_misses(subject, growths, examination);
    return examination;
}

}  // namespace stepleak::analyzer

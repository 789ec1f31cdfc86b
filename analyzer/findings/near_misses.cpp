#include "findings/near_misses.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "holders/explain.hpp"
#include "holders/transfer.hpp"
#include "trend/search.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// Each takes a look at an object graph.
constexpr std::size_t max_piles = 2;

// What the sites keep gaining after the last step. That is no loop of calls, and
// saving or plotting looks the same, so it is only worth a note.
std::int64_t gain_after_steps(const Subject& subject, const Sites& sites) {
    if (subject.timeline.steps.empty() || subject.scales.suffices(Unit::second)) return 0;
    const SnapshotIndex last_step = subject.timeline.steps.back().snapshot;
    std::int64_t gain = 0;
    for (const SiteHistory* site : sites) {
        if (subject.lines.is_in_import(site->stack)) continue;
        const auto [before, most, rises] = climb_after(*site, last_step);
        if (rises < thresholds::min_rises ||
            most.blocks - before.blocks < static_cast<std::int64_t>(min_steps))
            continue;
        gain += most.bytes - before.bytes;
    }
    return gain;
}

struct Losses {
    std::vector<SiteId> sites;  // The fastest first. Without the untraced ones.
    double per_step = 0;
};

// The sites of a resource that shrink steadily from one step to the other.
Losses find_losses(const Subject& subject, Resource resource, double from, double to) {
    const Sampler& sampler = *subject.scales.sampler(Unit::step);
    const SnapshotIndex first = sampler.snapshot_at(from);
    const SnapshotIndex last = sampler.snapshot_at(to);
    std::multimap<double, SiteId, std::greater<>> by_rate;
    for (const SiteHistory& site : subject.process.sites) {
        if (site.stack == 0 || site.pool.resource != resource ||
            site.at(last).blocks >= site.at(first).blocks)
            continue;
        if (const double rate = find_decline(sampler.series(site), from, to); rate > 0)
            by_rate.emplace(rate, site.id);
    }
    Losses losses;
    for (const auto& [rate, site] : by_rate) {
        losses.sites.push_back(site);
        losses.per_step += rate;
    }
    return losses;
}

// The search has dropped no site that has a trend of its own, except for a loss beside it.
std::optional<remark::Transfer> find_transfer(const Subject& subject, const Sites& sites) {
    std::vector<SiteId> gaining;
    Trend all;
    for (const SiteHistory* site : sites) {
        const auto reading = subject.scales.by_steps_or_trials({site});
        if (!reading || reading->unit != Unit::step) continue;
        if (gaining.empty()) std::tie(all.from, all.to) = std::tie(reading->trend.from, reading->trend.to);
        gaining.push_back(site->id);
        all.bytes_per_unit += reading->trend.bytes_per_unit;
    }
    if (all.bytes_per_unit <= subject.limits.overall.at(Unit::step)) return std::nullopt;
    const Losses losses =
        find_losses(subject, subject.process.site(gaining.front())->pool.resource, all.from, all.to);
    // A forked worker replaces what it has inherited, which has no site.
    if (losses.per_step < thresholds::main_share * all.bytes_per_unit ||
        have_one_holder(subject.process, gaining, losses.sites).value_or(false))
        return std::nullopt;
    return {{all.bytes_per_unit, place_of(subject, sites.front()->stack),
             place_of(subject, subject.process.site(losses.sites.front())->stack)}};
}

// A native cache or ring buffer that was full before an attaching gains new blocks as it frees earlier ones.
bool replaces_earlier_blocks(const Subject& subject, const Finding& finding) {
    const HolderKind kind = finding.holder.kind;
    if (finding.unit != Unit::step || finding.end || finding.excuse || finding.sites.empty() ||
        finding.as<Drift>() != nullptr || finding.bytes_per_unit <= subject.limits.overall.at(Unit::step) ||
        finding.to <= finding.from || (kind != HolderKind::native && kind != HolderKind::unknown))
        return false;
    const auto freed_by = [&](double share) {
        const SnapshotIndex snapshot =
            subject.scales.sampler(Unit::step)->snapshot_at(std::lerp(finding.from, finding.to, share));
        return static_cast<double>(
            subject.process.gauges.at(Gauge::earlier_freed_bytes, {}, snapshot).value_or(0));
    };
    const double half = finding.live_per_unit() * (finding.to - finding.from) / 2;
    const auto is_alike = [&](double freed) { return std::abs(freed - half) < half / 3; };
    return is_alike(freed_by(0.5) - freed_by(0)) && is_alike(freed_by(1) - freed_by(0.5));
}

// A rise in each of the last steps, to a height that no tooth of the run has prepared for.
std::optional<remark::LateGrowth> find_late_growth(const Subject& subject, const Sites& sites,
                                                   const Series& series) {
    const double end = series.back().position;
    double steps = 0;
    const auto before = [&](double count) { return point_at(series, end - count); };
    while (before(steps + 1).bytes < before(steps).bytes && before(steps + 1).blocks < before(steps).blocks)
        ++steps;
    const double gain = series.back().bytes - before(steps).bytes;
    if (steps < thresholds::min_late_rises) return std::nullopt;
    // A longer stretch has been tested, and was no trend.
    if (steps > thresholds::min_stretch(Unit::step, end - series.front().position) ||
        gain < std::max({thresholds::min_drift_bytes, steps * subject.limits.overall.at(Unit::step),
                         thresholds::excursion_margin * Floor(series, &Sample::bytes).swing()}))
        return std::nullopt;
    return {{gain, steps, place_of(subject, sites.front()->stack)}};
}

// By time, uneven work can leave no site with a trend, while their total rises in each quarter of the run.
std::optional<remark::RiseToTheEnd> find_rise_to_the_end(const Subject& subject,
                                                         std::span<const Finding> findings) {
    const Sampler* sampler = subject.scales.sampler(Unit::second);
    if (sampler == nullptr || sampler->axis().size() < min_steps || !subject.timeline.steps.empty())
        return std::nullopt;
    const double limit = subject.limits.overall.at(Unit::second);
    double least = limit;
    for (const Finding& finding : findings) {
        if (finding.bytes_per_unit > limit) return std::nullopt;
        if (finding.end || finding.excuse) least += finding.bytes_per_unit;
    }
    Sites sites;
    for (const SiteHistory& site : subject.process.sites) {
        if (!subject.lines.is_in_import(site.stack)) sites.push_back(&site);
    }
    const Floor floor(sampler->sum(sites), &Sample::bytes);
    const double quarter = floor.length() / 4;
    for (const int from_end : {1, 2, 3}) {
        const double from = floor.end() - from_end * quarter;
        if (floor.gain(from, from + quarter) <= least * quarter) return std::nullopt;
    }
    return {{floor.gain(floor.end() - 3 * quarter, floor.end())}};
}

// The highest pile that was gone again at a later step, if it was garbage.
std::optional<remark::CollectedPile> find_collected_pile(const Subject& subject, const Sites& sites,
                                                         const Series& series, std::size_t& tries) {
    const Floor floor(series, &Sample::bytes);
    if (floor.swing() < thresholds::min_collected_pile) return std::nullopt;
    const auto top = std::ranges::max_element(
        series, {}, [&](const Sample& sample) { return sample.bytes - floor.at(sample.position); });
    auto foot = top;
    while (foot != series.begin() && std::prev(foot)->bytes <= foot->bytes) --foot;
    const double length = top->position - foot->position;
    if (top - foot < static_cast<std::ptrdiff_t>(thresholds::min_rises) || ++tries > max_piles)
        return std::nullopt;
    const Sampler& sampler = *subject.scales.sampler(Unit::step);
    std::vector<Growth> growths;
    for (const SiteHistory* site : sites) {
        Growth growth{site->id,
                      Unit::step,
                      0,
                      0,
                      sampler.snapshot_at(foot->position),
                      sampler.snapshot_at(top->position)};
        growth.bytes_per_unit =
            static_cast<double>(site->at(growth.last).bytes - site->at(growth.first).bytes) / length;
        growth.blocks_per_unit =
            static_cast<double>(site->at(growth.last).blocks - site->at(growth.first).blocks) / length;
        if (growth.bytes_per_unit > 0) growths.push_back(growth);
    }
    const std::vector causes = explain(subject.process, subject.timeline, growths).causes;
    if (causes.empty() || causes.front().holder.kind != HolderKind::cycle) return std::nullopt;
    return {{place_of(subject, sites.front()->stack), floor.swing()}};
}

}  // namespace

void drop_conversions(const Subject& subject, std::vector<Growth>& growths) {
    std::map<FrameId, std::vector<Growth>> lines;
    for (const Growth& growth : growths) {
        const SiteHistory& site = *subject.process.site(growth.site);
        if (growth.unit == Unit::step && site.stack != 0 && site.pool.is_on_host())
            lines[subject.lines.line(site.stack)].push_back(growth);
    }
    for (const auto& [line, own] : lines) {
        double rate = 0;
        std::vector<SiteId> gaining;
        for (const Growth& growth : own) {
            rate += growth.bytes_per_unit;
            gaining.push_back(growth.site);
        }
        if (rate <= subject.limits.tightest(Unit::step) || subject.process.graphs.empty()) continue;
        const auto position = [&](SnapshotIndex snapshot) {
            return subject.timeline.position(subject.process, Unit::step, snapshot);
        };
        const Growth& largest = *std::ranges::max_element(own, {}, &Growth::bytes_per_unit);
        const Losses losses = find_losses(subject, {}, position(largest.first), position(largest.last));
        if (losses.per_step >= rate &&
            have_one_holder(subject.process, gaining, losses.sites).value_or(false))
            std::erase_if(growths,
                          [&](const Growth& growth) { return std::ranges::count(gaining, growth.site) > 0; });
    }
}

void describe_near_misses(const Subject& subject, const std::vector<Growth>& growths,
                          Examination& examination) {
    const Unit unit = subject.scales.sampler(Unit::step) != nullptr ? Unit::step : Unit::second;
    const Sampler* sampler = subject.scales.sampler(unit);
    if (sampler == nullptr) return;
    std::erase_if(examination.findings, [&](const Finding& finding) {
        if (!replaces_earlier_blocks(subject, finding)) return false;
        const Frame* frame = blamed_frame(finding.sites.front().frames);
        examination.gaps.emplace_back(remark::Transfer{
            finding.bytes_per_unit, frame != nullptr ? label_of(*frame) : "native code", ""});
        return true;
    });
    if (const auto rise = find_rise_to_the_end(subject, examination.findings))
        examination.gaps.emplace_back(*rise);
    std::size_t piles_tried = 0;
    for (const auto& [line, sites] : sites_at_rest(subject.process, growths, subject.lines)) {
        const Series series = sampler->sum(sites);
        const Settling settling = find_settling(series);
        const bool has_gained = settling.bytes >= thresholds::min_plateau_bytes;
        const bool has_steps = subject.scales.suffices(Unit::step);
        if (auto transfer = has_gained && has_steps ? find_transfer(subject, sites) : std::nullopt) {
            examination.gaps.emplace_back(std::move(*transfer));
        } else if (auto late =
                       has_gained && has_steps ? find_late_growth(subject, sites, series) : std::nullopt) {
            examination.gaps.emplace_back(std::move(*late));
        } else if (auto pile =
                       has_steps ? find_collected_pile(subject, sites, series, piles_tried) : std::nullopt) {
            examination.notes.emplace_back(std::move(*pile));
        } else if (const std::int64_t gain = gain_after_steps(subject, sites);
                   gain >= thresholds::min_bytes_after_steps) {
            examination.notes.emplace_back(
                remark::AfterLastStep{static_cast<double>(gain), place_of(subject, sites.front()->stack)});
        } else if (has_gained && settling.position < thresholds::latest_plateau * series.back().position) {
            examination.plateaus.push_back(
                {place_of(subject, sites.front()->stack), settling.bytes, unit, settling.position});
        }
    }
}

}  // namespace stepleak::analyzer

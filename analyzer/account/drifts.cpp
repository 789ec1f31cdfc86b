#include "account/drifts.hpp"

#include <algorithm>
#include <set>

#include "account/books.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;
using Kind = Resource::Kind;

Live live_in(const LiveBySite* census, SiteId site) {
    return census != nullptr && census->contains(site) ? census->at(site) : Live{};
}

class Auditor {
public:
    Auditor(const ProcessUsage& usage, const Books& books, std::span<Growth> growths,
            std::vector<Lead>& leads)
        : usage_(usage), process_(usage.process), books_(books), growths_(growths), leads_(leads) {}

    // Gives the stretch in which the resource grows.
    std::optional<Movement> audit() {
        if (books_.resource.is_counted()) {
            audit_count();
        } else if (books_.resource.kind == Kind::host_memory) {
            audit_host();
        } else if (books_.resource.device) {
            audit_device(*books_.resource.device);
        }
        if (!stretch_ && !books_.resource.is_counted()) note(usage_.growth_in_bytes(books_.total));
        return stretch_;
    }

private:
    std::optional<Movement> note(const std::optional<Movement>& movement) {
        if (!stretch_) stretch_ = movement;
        return movement;
    }

    Lead& add(DriftKind kind, Movement movement, double share, const Readings& readings, bool is_lasting) {
        movement.per_unit *= share;
        return leads_.emplace_back(
            Lead{{movement, kind, books_.resource, is_lasting}, usage_.series(readings, movement.unit)});
    }

    void weigh_items(Lead& lead, Kind kind, std::int64_t Live::* measure) const {
        for (const SiteHistory& site : process_.item_sites) {
            const std::int64_t gain = site.at(lead.drift.last).*measure - site.at(lead.drift.first).*measure;
            if (site.pool.resource.kind == kind && gain > 0) lead.sites[site.id] = static_cast<double>(gain);
        }
    }

    void audit_count() {
        const std::optional growth = note(usage_.growth_in_count(books_.total));
        if (!growth) return;
        const Kind kind = books_.resource.kind;
        const DriftKind drift = kind == Kind::descriptors ? DriftKind::descriptors
                                : kind == Kind::threads   ? DriftKind::threads
                                                          : DriftKind::processes;
        weigh_items(add(drift, *growth, 1, books_.total, true), kind, &Live::blocks);
    }

    // Shares `rate` out among the growing sites that pin free space. False if they pin too little of it.
    bool charge_pinned(const Movement& stretch, double free_gain, double rate) {
        const auto censuses = process_.pinned.find(books_.resource.device);
        if (censuses == process_.pinned.end() || censuses->second.empty()) return false;
        const LiveBySite* before = censuses->second.begin()->first > stretch.first
                                       ? nullptr
                                       : census_at(censuses->second, stretch.first);
        const LiveBySite* after = census_at(censuses->second, stretch.last);
        const auto gain_of = [&](const Growth& growth) {
            return std::max(
                static_cast<double>(live_in(after, growth.site).bytes - live_in(before, growth.site).bytes),
                0.0);
        };
        double pinned = 0;
        for (const Growth& growth : growths_) pinned += gain_of(growth);
        if (pinned <= 0 || pinned < min_pinned_share * free_gain) return false;
        const double per_second = rate / usage_.seconds_per(stretch.unit);
        for (Growth& growth : growths_)
            growth.pinned_per_unit += per_second * usage_.seconds_per(growth.unit) * gain_of(growth) / pinned;
        return true;
    }

    [[nodiscard]] double most_ever_live() const {
        double bytes = 0;
        for (const auto& [pool, peak] : process_.peaks)
            bytes += pool.is_on_host() ? static_cast<double>(peak.bytes) : 0;
        return bytes;
    }

    [[nodiscard]] double blocks_gained(const Movement& stretch) const {
        double blocks = 0;
        for (const Growth& growth : growths_)
            blocks += growth.unit == stretch.unit ? growth.blocks_per_unit : 0;
        return blocks * (stretch.to - stretch.from);
    }

    void audit_touches(const Movement& growth, double share, const Readings& resident) {
        const LiveBySite* before = census_at(process_.untouched, growth.first);
        const LiveBySite* after = census_at(process_.untouched, growth.last);
        if (before == nullptr) return;
        std::map<SiteId, double> sites;
        double left = 0;
        for (const auto& [id, untouched] : *before) {
            const SiteHistory* site = process_.site(id);
            const auto touched = static_cast<double>(untouched.bytes - live_in(after, id).bytes);
            if (site == nullptr || touched < min_drift_bytes ||
                (site->stack != 0 && site->at(growth.last).bytes < site->at(growth.first).bytes))
                continue;
            sites[id] = touched;
            left += static_cast<double>(live_in(after, id).bytes);
        }
        if (sites.empty()) return;
        Lead& lead = add(DriftKind::first_touch, growth, share, resident, true);
        lead.sites = std::move(sites);
        lead.ceiling = lead.series.back().bytes + left;
    }

    // What is left of resident memory's gain. Live blocks that fill free space explain it only once.
    [[nodiscard]] static double left_over(Parts gains) {
        return gains[Part::unexplained] + std::min(gains[Part::pinned] + gains[Part::free], 0.0);
    }

    // Whether a part grows steadily by itself. A warm-up of one and a few jumps of another add up to a
    // straight line.
    [[nodiscard]] bool grows(double (*part_of)(Parts), Unit unit) const {
        Readings readings;
        for (const SnapshotIndex survey : books_.surveys)
            readings.push_back({survey, static_cast<std::int64_t>(part_of(books_.parts_at(survey)))});
        const std::optional growth = usage_.growth_in_bytes(readings);
        return growth && growth->unit == unit;
    }

    // Surveys see free space in coarse stairs. They need not be even if the same blocks pin more at each.
    [[nodiscard]] bool pins_ever_more(const Movement& growth, double free) const {
        const double first = books_.parts_at(books_.survey_at(growth.first))[Part::pinned];
        double high = first;
        std::size_t rises = 0;
        for (const SnapshotIndex survey : books_.surveys) {
            const double pinned = books_.parts_at(survey)[Part::pinned];
            if (survey <= growth.first || survey > growth.last || pinned <= high) continue;
            high = pinned;
            ++rises;
        }
        return rises >= min_rises_of_a_total &&
               books_.gains(growth.first, growth.last)[Part::pinned] >= main_share * free;
    }

    // It takes ever more and ever larger blocks, and gives none back.
    [[nodiscard]] static bool is_arena(const SiteHistory& site, const Movement& growth) {
        std::size_t rises = 0;
        Live before = site.at(growth.first);
        for (const Change& change : site.changes) {
            if (change.snapshot <= growth.first || change.snapshot > growth.last) continue;
            if (change.live.bytes < before.bytes) return false;
            rises += change.live.bytes - before.bytes > before.bytes / 2 ? 1 : 0;
            before = change.live;
        }
        return rises >= min_rises;
    }

    // What live blocks gain steadily, though no site of them has a trend: an allocator's arena that fills up.
    // If its blocks double, only their touched part is steady.
    [[nodiscard]] double unclaimed_gain(const Movement& growth, Parts gains) const {
        std::set<SiteId> claimed;
        for (const Growth& one : growths_) claimed.insert(one.site);
        const auto is_unclaimed = [&](const SiteHistory& site) {
            return site.pool.is_on_host() && !claimed.contains(site.id);
        };
        std::set<SiteId> arenas;
        for (const SiteHistory& site : process_.sites) {
            if (is_unclaimed(site) && is_arena(site, growth)) arenas.insert(site.id);
        }
        const std::vector live = live_bytes(process_, is_unclaimed);
        const auto is_steady = [&](const std::function<bool(SiteId)>& counts_as_touched) {
            Readings readings;
            for (const SnapshotIndex survey : books_.surveys)
                readings.push_back({survey, live[survey] - bytes_in(census_at(process_.untouched, survey),
                                                                    counts_as_touched)});
            const std::optional own = usage_.growth_in_bytes(readings);
            return own && own->unit == growth.unit;
        };
        if (!is_steady([](SiteId) { return false; }) &&
            (arenas.empty() || !is_steady([&](SiteId site) { return arenas.contains(site); })))
            return 0;
        const auto gain =
            static_cast<double>(live[books_.survey_at(growth.last)] - live[books_.survey_at(growth.first)]);
        return std::max(gain + std::min(gains[Part::untouched], 0.0), 0.0);
    }

    void audit_resident(const Movement& growth, const Readings& resident) {
        Parts gains = books_.gains(growth.first, growth.last);
        const double all = sum_of(gains) - gains[Part::copied] - gains[Part::unrecorded];
        if (all <= 0) return;
        const auto counts = [&](double gain) { return gain / all * growth.gain() >= min_drift_bytes; };
        if (counts(gains[Part::untouched]))
            audit_touches(growth, std::min(gains[Part::untouched] / all, 1.0), resident);

        const double free =
            std::min(gains[Part::pinned] + gains[Part::free], all - std::max(gains[Part::live], 0.0));
        const auto free_space = [](Parts parts) { return parts[Part::pinned] + parts[Part::free]; };
        const bool is_steady = counts(free) && grows(free_space, growth.unit);
        const bool is_charged = counts(free) && (is_steady || pins_ever_more(growth, free)) &&
                                charge_pinned(growth, free, free / all * growth.per_unit);
        if (is_steady && !is_charged) {
            const auto gain_of = [&](Gauge gauge) {
                return usage_.value(gauge, {}, books_.survey_at(growth.last)) -
                       usage_.value(gauge, {}, books_.survey_at(growth.first));
            };
            const bool is_pythons = gain_of(Gauge::python_slack_bytes) > gain_of(Gauge::heap_slack_bytes);
            const double peak = most_ever_live();
            add(is_pythons ? DriftKind::python_slack : DriftKind::heap_slack, growth, free / all, resident,
                peak > 0 && free > max_free_over_peak * peak);
        }

        const double unclaimed = unclaimed_gain(growth, gains);
        const double rest = std::min(left_over(gains) + unclaimed, all);
        const double overhead = overhead_share * (all - rest) + overhead_per_block * blocks_gained(growth);
        // Without a survey, mapped files, first touches or malloc's free space may be all there is to it.
        const bool is_surveyed = usage_.has(Gauge::anonymous_bytes) && !process_.untouched.empty();
        if (counts(rest) && rest > overhead &&
            (counts(unclaimed) || grows([](Parts parts) { return parts[Part::unexplained]; }, growth.unit)))
            add(DriftKind::resident, growth, rest / all, resident, is_surveyed);
    }

    void audit_copies() {
        const Readings copied = copied_bytes(usage_);
        const std::optional growth = note(usage_.growth_in_bytes(copied));
        if (!growth) return;
        // A child's new blocks may lie in free space that it has inherited.
        Parts gains = books_.gains(growth->first, growth->last);
        const double elsewhere = sum_of(gains) - gains[Part::copied] - gains[Part::unrecorded];
        const double in_blocks = std::max(gains[Part::live] - std::max(elsewhere, 0.0), 0.0);
        const double share = 1 - in_blocks / std::max(gains[Part::copied], 1.0);
        if (share < main_share || share * growth->gain() < min_drift_bytes) return;
        Lead& lead =
            add(DriftKind::copy_on_write, *growth, share, copied, usage_.has(Gauge::anonymous_bytes));
        for (const auto& [site, live] : process_.copied) {
            if (static_cast<double>(live.bytes) >= overhead_share * min_drift_bytes)
                lead.sites[site] = static_cast<double>(live.bytes);
        }
    }

    void audit_host() {
        const Gauge gauge = resident_gauge(usage_);
        const Readings resident = usage_.readings(gauge);
        std::optional growth = usage_.growth_in_bytes(resident);
        if (!growth && usage_.has(Gauge::anonymous_bytes)) {
            // Large blocks that come and go make the total swing, and hide what lies below them.
            const std::vector live =
                live_bytes(process_, [](const SiteHistory& site) { return site.pool.is_on_host(); });
            growth = usage_.growth_in_bytes(
                usage_.readings(gauge, {}, [&](SnapshotIndex snapshot) { return live[snapshot]; }));
            const auto gain_to = [&](SnapshotIndex last) {
                return static_cast<double>(usage_.value(gauge, {}, last) -
                                           usage_.value(gauge, {}, growth->first));
            };
            if (growth && gain_to(growth->last) < main_share * growth->gain()) growth.reset();
        }
        if (note(growth)) audit_resident(*growth, resident);
        audit_copies();
        const Readings unrecorded = usage_.readings(Gauge::unrecorded_bytes);
        if (const std::optional outside = note(usage_.growth_in_bytes(unrecorded)))
            weigh_items(add(DriftKind::unrecorded, *outside, 1, unrecorded, true), Kind::processes,
                        &Live::bytes);
    }

    // True if it grows.
    bool audit_step_peak(int device) {
        const auto is_here = [&](const SiteHistory& site) { return site.pool.resource == books_.resource; };
        const std::vector live = live_bytes(process_, is_here);
        // A reading covers the time since the one before, and a step may have several.
        Readings heights;
        const Axis& steps = usage_.timeline.steps;
        for (std::size_t i = 1; i < steps.size(); ++i) {
            const SnapshotIndex end = steps[i].snapshot;
            heights.push_back(
                {end, usage_.gauges.highest(Gauge::device_peak_bytes, device, steps[i - 1].snapshot, end) -
                          live[end]});
        }
        const std::optional growth = usage_.growth_in_bytes(heights);
        if (!growth || growth->unit != Unit::step) return false;
        Lead& lead = add(DriftKind::step_peak, *note(growth), 1, heights, true);
        for (const auto& [pool, peak] : process_.peaks) {
            for (const auto& [id, at_peak] : peak.sites) {
                const SiteHistory* site = process_.site(id);
                if (site != nullptr && is_here(*site) && at_peak.bytes > site->at(growth->last).bytes)
                    lead.sites[id] = static_cast<double>(at_peak.bytes - site->at(growth->last).bytes);
            }
        }
        return true;
    }

    void audit_device(int device) {
        const auto gauge_at = [&](Gauge gauge) {
            return [this, gauge, device](SnapshotIndex snapshot) {
                return usage_.value(gauge, device, snapshot);
            };
        };
        note(usage_.growth_in_bytes(books_.total));
        const Gauge total = device_gauge(usage_, device);
        const Readings rest = usage_.readings(total, device, gauge_at(Gauge::device_tracked_bytes));
        if (const std::optional growth = note(usage_.growth_in_bytes(rest))) {
            const bool is_own = total == Gauge::device_process_bytes;
            const double explained = books_.gains(growth->first, growth->last)[Part::live];
            if (growth->gain() > overhead_share * explained)
                add(is_own ? DriftKind::device : DriftKind::shared_device, *growth, 1, rest,
                    is_own && growth->gain() >= min_device_drift_bytes);
        }
        const bool steps_get_larger = audit_step_peak(device);
        const Readings cache =
            usage_.readings(Gauge::torch_reserved_bytes, device, gauge_at(Gauge::torch_allocated_bytes));
        const std::optional growth = note(usage_.growth_in_bytes(cache));
        // What no tensor pins is given back when memory is short.
        if (growth && !charge_pinned(*growth, growth->gain(), growth->per_unit) && !steps_get_larger)
            add(DriftKind::device_cache, *growth, 1, cache, false);
    }

    const ProcessUsage& usage_;
    const Process& process_;
    const Books& books_;
    std::span<Growth> growths_;
    std::vector<Lead>& leads_;
    std::optional<Movement> stretch_;
};

}  // namespace

Judgement judge_accounts(const ProcessUsage& usage, std::span<Growth> growths) {
    Judgement judgement;
    for (const Books& books : open_books(usage))
        judgement.accounts.push_back(
            draw_up(usage, books, Auditor(usage, books, growths, judgement.leads).audit()));
    return judgement;
}

}  // namespace stepleak::analyzer

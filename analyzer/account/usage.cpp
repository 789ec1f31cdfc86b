#include "account/usage.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "records/fields.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;

// The detector then takes the figure for so many blocks. It starts at its first reading, and not at 0.
SiteHistory as_site(const Readings& readings) {
    SiteHistory site;
    for (const Reading& reading : readings) {
        if (site.changes.empty() || site.changes.back().live.bytes != reading.value)
            site.changes.push_back(
                {site.changes.empty() ? 0 : reading.snapshot, {reading.value, reading.value}});
    }
    return site;
}

std::optional<Movement> find_movement(
    const Scales& scales, const Readings& readings, double least_gain,
    const std::function<bool(const Scales::Reading&, const Movement&)>& accept) {
    const auto [low, high] = std::ranges::minmax_element(readings, {}, &Reading::value);
    if (readings.size() < min_rises || static_cast<double>(high->value - low->value) < least_gain)
        return std::nullopt;
    const SiteHistory site = as_site(readings);
    std::optional reading = scales.by_steps_or_trials({&site});
    if (!reading && scales.suffices(Unit::second)) reading = scales.by_time({&site});
    if (!reading || !scales.suffices(reading->unit)) return std::nullopt;
    const Sampler& sampler = *scales.sampler(reading->unit);
    const Trend& trend = reading->trend;
    const Movement movement{reading->unit,
                            trend.bytes_per_unit,
                            trend.from,
                            trend.to,
                            sampler.snapshot_at(trend.from),
                            sampler.snapshot_at(trend.to)};
    return movement.gain() >= least_gain && accept(*reading, movement) ? std::optional(movement)
                                                                       : std::nullopt;
}

// Allocators give back what the set-up took only some steps later.
double swing_after_warm_up(Series series) {
    const double start = std::lerp(series.front().position, series.back().position, warm_up_share);
    std::erase_if(series, [&](const Sample& sample) { return sample.position < std::floor(start); });
    return Floor(series, &Sample::bytes).swing();
}

}  // namespace

Readings ProcessUsage::readings(Gauge gauge, Place place,
                                const std::function<std::int64_t(SnapshotIndex)>& less) const {
    const std::span all = gauges.readings(gauge, place);
    Readings result(all.begin(), all.end());
    for (Reading& reading : result) reading.value -= less ? less(reading.snapshot) : 0;
    return result;
}

SnapshotIndex ProcessUsage::first_at_work() const {
    return timeline.steps.empty() ? 0 : timeline.steps.front().snapshot;
}

SnapshotIndex ProcessUsage::last_at_work() const {
    if (!timeline.steps.empty()) return timeline.steps.back().snapshot;
    return static_cast<SnapshotIndex>(process.snapshots.size() - 1);
}

std::optional<Movement> ProcessUsage::growth_in_bytes(const Readings& readings) const {
    return find_movement(
        scales, readings, min_drift_bytes, [&](const auto& reading, const Movement& movement) {
            return reading.trend.rises >= min_rises_of_a_total &&
                   movement.gain() >= excursion_margin * swing_after_warm_up(series(readings, movement.unit));
        });
}

std::optional<Movement> ProcessUsage::growth_in_count(const Readings& readings) const {
    return find_movement(scales, readings, min_trials - 1,
                         [](const auto& /*reading*/, const Movement& movement) {
                             return movement.unit == Unit::trial || movement.gain() >= min_drift_count;
                         });
}

std::optional<Movement> ProcessUsage::later_half() const {
    for (const Unit unit : all_units) {
        if (!scales.suffices(unit) || scales.sampler(unit)->axis().size() < min_rises) continue;
        const Axis& axis = scales.sampler(unit)->axis();
        const Tick& middle = axis[(axis.size() - 1) / 2];
        return Movement{
            unit, 0, middle.position, axis.back().position, middle.snapshot, axis.back().snapshot};
    }
    return std::nullopt;
}

Series ProcessUsage::series(const Readings& readings, Unit unit) const {
    return scales.sampler(unit)->series(as_site(readings));
}

double ProcessUsage::seconds_per(Unit unit) const {
    const Sampler* sampler = scales.sampler(unit);
    if (unit == Unit::second || sampler == nullptr || sampler->axis().empty()) return 1;
    const Tick& first = sampler->axis().front();
    const Tick& last = sampler->axis().back();
    const double time =
        seconds(process.snapshots[last.snapshot].time_ns - process.snapshots[first.snapshot].time_ns);
    return std::max(time, 1e-9) / std::max(last.position - first.position, 1.0);
}

const LiveBySite* census_at(const Censuses& censuses, SnapshotIndex snapshot) {
    if (censuses.empty()) return nullptr;
    const auto later = censuses.upper_bound(snapshot);
    return &(later == censuses.begin() ? later : std::prev(later))->second;
}

std::int64_t bytes_in(const LiveBySite* census, const std::function<bool(SiteId)>& choose) {
    std::int64_t bytes = 0;
    if (census == nullptr) return bytes;
    for (const auto& [site, live] : *census) add_saturating(bytes, !choose || choose(site) ? live.bytes : 0);
    return bytes;
}

}  // namespace stepleak::analyzer

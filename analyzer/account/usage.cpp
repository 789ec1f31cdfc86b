#include "account/usage.hpp"

#include <algorithm>

#include "account/forecast.hpp"
#include "trend/thresholds.hpp"
#include "trend/trend.hpp"

namespace stepleak::analyzer {
namespace {

Unit main_unit(const Timeline& timeline) {
    if (timeline.step_count >= min_steps) return Unit::step;
    return timeline.trial_count >= min_trials ? Unit::trial : Unit::second;
}

}  // namespace

SnapshotIndex ProcessUsage::first_at_work() const {
    return timeline.steps.empty() ? 0 : timeline.steps.front().snapshot;
}

SnapshotIndex ProcessUsage::last_at_work() const {
    if (!timeline.steps.empty()) return timeline.steps.back().snapshot;
    return static_cast<SnapshotIndex>(process.snapshots.size() - 1);
}

void ProcessUsage::look_for_drift(DriftKind kind, Place place, std::span<const Reading> readings,
                                  const std::function<std::int64_t(const Reading&)>& value,
                                  std::vector<Drift>& drifts) const {
    const Unit unit = main_unit(timeline);
    if (unit == Unit::second && seconds(process.info.duration_ns) < min_seconds) return;
    const SnapshotIndex first = unit == Unit::step ? first_at_work() : 0;
    Series series;
    for (const Reading& reading : readings) {
        if (reading.snapshot < first || reading.snapshot > last_at_work()) continue;
        const double position = timeline.position(process, unit, reading.snapshot);
        if (!series.empty() && series.back().position >= position) series.pop_back();
        series.push_back({position, static_cast<double>(value(reading)), 0});
    }
    const std::optional<Trend> trend = series.size() < 3 ? std::nullopt : find_trend(series, unit);
    if (!trend) return;
    const Drift drift{kind, place, unit, trend->bytes_per_unit, trend->from, trend->to};
    if (drift.per_unit * (drift.to - drift.from) >=
        (drift.is_in_bytes() ? thresholds::min_drift_bytes : thresholds::min_drift_count)) {
        drifts.push_back(drift);
    }
}

Filling ProcessUsage::filling(Place place, std::span<const Drift> drifts) const {
    const SnapshotIndex last = last_at_work();
    const SnapshotIndex first = first_at_work() < last ? first_at_work() : 0;
    const auto span = [&](Unit unit) {
        return timeline.position(process, unit, last) - timeline.position(process, unit, first);
    };
    Filling filling{};
    const auto add = [&](Unit unit, double bytes) {
        Pace& pace = filling.at(static_cast<std::size_t>(unit));
        pace.per_unit += bytes;
        pace.per_second += bytes * std::max(span(unit), 1e-9) / std::max(span(Unit::second), 1e-9);
    };
    for (const Growth& growth : growths) {
        const SiteHistory* site = process.site(growth.site);
        if (site != nullptr && site->pool.resource == Resource::memory_of(place))
            add(growth.unit, growth.bytes_per_unit);
    }
    // A cache gives way when memory is short.
    for (const Drift& drift : drifts) {
        if (drift.device == place && drift.is_in_bytes() && drift.kind != DriftKind::device_cache)
            add(drift.unit, drift.per_unit);
    }
    return filling;
}

std::optional<Forecast> ProcessUsage::forecast(Place place, std::int64_t room,
                                               std::span<const Drift> drifts) const {
    return time_to_fill(static_cast<double>(room), filling(place, drifts));
}

}  // namespace stepleak::analyzer

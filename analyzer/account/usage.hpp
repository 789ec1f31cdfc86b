// What the accounts are built from: a process's gauges, steps and growing sites.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "account/accounts.hpp"
#include "run/timeline.hpp"
#include "trend/search.hpp"

namespace stepleak::analyzer {

// The process has at least one snapshot.
struct ProcessUsage {
    const Process& process;
    const Timeline& timeline;
    std::span<const Growth> growths;
    const Gauges& gauges = process.gauges;

    [[nodiscard]] std::int64_t value(Gauge gauge, Place place, SnapshotIndex snapshot) const {
        return gauges.at(gauge, place, snapshot).value_or(0);
    }

    // The first step, or the first snapshot of a process without steps.
    [[nodiscard]] SnapshotIndex first_at_work() const;

    // The last step, or the last snapshot of a process without steps.
    [[nodiscard]] SnapshotIndex last_at_work() const;

    // Adds a drift if `value` still grows at the end. It is asked at each reading.
    void look_for_drift(DriftKind kind, Place place, std::span<const Reading> readings,
                        const std::function<std::int64_t(const Reading&)>& value,
                        std::vector<Drift>& drifts) const;

    // What the sites and drifts of that place gain.
    [[nodiscard]] Filling filling(Place place, std::span<const Drift> drifts) const;

    // When they use up the room.
    [[nodiscard]] std::optional<Forecast> forecast(Place place, std::int64_t room,
                                                   std::span<const Drift> drifts) const;
};

}  // namespace stepleak::analyzer

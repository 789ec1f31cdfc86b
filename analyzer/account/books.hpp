// Reads each resource's total and parts from a process's gauges, surveys and sites.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "account/account.hpp"
#include "account/usage.hpp"

namespace stepleak::analyzer {

// One resource of one process.
struct Books {
    Resource resource;
    Readings total{};
    // The snapshots at which all the parts were measured, ascending. Each has a reading of the total.
    std::vector<SnapshotIndex> surveys{};
    std::function<Parts(SnapshotIndex)> known_parts{};
    Part remainder = Part::unexplained;
    double limit = 0;

    // With the remainder.
    [[nodiscard]] Parts parts_at(SnapshotIndex snapshot) const;

    // The last survey at or before the snapshot, or else the first.
    [[nodiscard]] SnapshotIndex survey_at(SnapshotIndex snapshot) const;

    // What each part gained between the surveys that stand for the two ends of a stretch.
    [[nodiscard]] Parts gains(SnapshotIndex first, SnapshotIndex last) const;
};

double sum_of(const Parts& parts);

// Anonymous memory where the kernel tells it apart, and else all resident memory.
Gauge resident_gauge(const ProcessUsage& usage);

// The process's own figure where NVML has one, else the whole device's, else what the shim saw.
Gauge device_gauge(const ProcessUsage& usage, int device);

// The gauge of a resource that is counted.
Gauge count_gauge(Resource::Kind kind);

// What a forked child has copied of its parent's pages since it was first asked.
Readings copied_bytes(const ProcessUsage& usage);

// Those of which the process has readings. They refer to `usage`.
std::vector<Books> open_books(const ProcessUsage& usage);

// `growth` is the stretch in which it grows, if there is one.
Account draw_up(const ProcessUsage& usage, const Books& books, const std::optional<Movement>& growth);

}  // namespace stepleak::analyzer

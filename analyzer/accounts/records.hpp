// Decodes the records that the loader leaves in the file. One that makes no sense is left out.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "model/accounts.hpp"
#include "model/process.hpp"

namespace stepleak::analyzer {

using format::Gauge;
using Place = std::optional<int>;  // A device, or the host.

struct Reading {
    SnapshotIndex snapshot = 0;
    std::int64_t value = 0;
};

// The usage records of one process.
class Gauges {
public:
    explicit Gauges(const Process& process);

    // By ascending snapshot.
    [[nodiscard]] std::span<const Reading> readings(Gauge gauge, Place place = {}) const;

    // The last value at or before the snapshot.
    [[nodiscard]] std::optional<std::int64_t> at(Gauge gauge, Place place, SnapshotIndex snapshot) const;

    // The highest value after `first` and up to `last`, or 0.
    [[nodiscard]] std::int64_t highest(Gauge gauge, Place place, SnapshotIndex first,
                                       SnapshotIndex last) const;

    [[nodiscard]] std::vector<int> devices() const;

private:
    std::map<std::pair<Gauge, Place>, std::vector<Reading>> readings_;
};

struct PeakRecord {
    Domain domain{};
    std::uint32_t sequence = 0;
    std::int64_t bytes = 0;
    std::vector<std::pair<SiteId, Live>> sites;  // Without the smallest.
};

// The last of each domain.
std::map<Domain, PeakRecord> read_peaks(const Process& process);

// The part of each site that Python kept for reuse, at the snapshots at which that was counted.
using SpareCounts = std::map<SnapshotIndex, std::map<SiteId, Live>>;
SpareCounts read_spares(const Process& process);

// The last one, with the figures that the shim measured and the count of all.
std::optional<OutOfMemory> read_out_of_memory(const Process& process);

struct CommunicatorRecord {
    format::CommunicatorEvent event{};
    SiteId site = 0;
    SnapshotIndex snapshot = 0;  // The first that follows it.
};

std::vector<CommunicatorRecord> read_communicators(const Process& process);

}  // namespace stepleak::analyzer

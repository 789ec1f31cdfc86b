#include "accounts/records.hpp"

#include <algorithm>
#include <set>

#include "dump/cursor.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::uint64_t most_devices = 256;
constexpr auto last_gauge = static_cast<std::uint64_t>(Gauge::driver_acquired_bytes);

template <typename Read>
void for_each_record(const Process& process, format::Record type, Read read) {
    for (const DeferredRecord& record : process.records(type)) {
        const std::vector<std::uint8_t> payload = process.payload(record);
        try {
            Cursor fields(payload);
            read(fields, record);
        } catch (const MalformedRecord&) {
            continue;
        }
    }
}

Place read_place(Cursor& fields) {
    const auto value = static_cast<int>(fields.at_most(most_devices));
    return value == 0 ? Place{} : Place{value - 1};
}

// A container without a memory limit gives a huge one.
std::int64_t read_size(Cursor& fields) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(fields.number(), Cursor::max_count));
}

std::map<SiteId, Live> read_counters(Cursor& fields) {
    std::map<SiteId, Live> sites;
    while (!fields.at_end()) {
        const SiteId site = fields.id();
        sites[site] = Live{fields.count(), fields.count()};
    }
    return sites;
}

auto first_after(std::span<const Reading> readings, SnapshotIndex snapshot) {
    return std::upper_bound(
        readings.begin(), readings.end(), snapshot,
        [](SnapshotIndex wanted, const Reading& reading) { return wanted < reading.snapshot; });
}

}  // namespace

Gauges::Gauges(const Process& process) {
    for_each_record(process, format::Record::usage, [&](Cursor& fields, const DeferredRecord&) {
        const std::optional<SnapshotIndex> snapshot = process.snapshot_at(fields.id());
        while (snapshot && !fields.at_end()) {
            const std::uint64_t gauge = fields.number();
            const Place place = read_place(fields);
            const std::int64_t value = read_size(fields);
            if (gauge > last_gauge) continue;
            std::vector<Reading>& list = readings_[{static_cast<Gauge>(gauge), place}];
            if (list.empty() || list.back().snapshot < *snapshot) list.push_back({*snapshot, value});
        }
    });
}

std::span<const Reading> Gauges::readings(Gauge gauge, Place place) const {
    const auto found = readings_.find({gauge, place});
    return found == readings_.end() ? std::span<const Reading>{} : found->second;
}

std::optional<std::int64_t> Gauges::at(Gauge gauge, Place place, SnapshotIndex snapshot) const {
    const std::span list = readings(gauge, place);
    const auto next = first_after(list, snapshot);
    return next == list.begin() ? std::nullopt : std::optional(std::prev(next)->value);
}

std::int64_t Gauges::highest(Gauge gauge, Place place, SnapshotIndex first, SnapshotIndex last) const {
    const std::span list = readings(gauge, place);
    std::int64_t value = 0;
    for (auto reading = first_after(list, first); reading != list.end() && reading->snapshot <= last;
         ++reading) {
        value = std::max(value, reading->value);
    }
    return value;
}

std::vector<int> Gauges::devices() const {
    std::set<int> found;
    for (const auto& entry : readings_) {
        if (const Place place = entry.first.second) found.insert(*place);
    }
    return {found.begin(), found.end()};
}

std::map<Domain, PeakRecord> read_peaks(const Process& process) {
    std::map<Domain, PeakRecord> peaks;
    for_each_record(process, format::Record::peak, [&](Cursor& fields, const DeferredRecord&) {
        PeakRecord peak{fields.choice(Domain::nccl), fields.id(), read_size(fields), {}};
        const std::map<SiteId, Live> sites = read_counters(fields);
        peak.sites.assign(sites.begin(), sites.end());
        peaks[peak.domain] = std::move(peak);
    });
    return peaks;
}

SpareCounts read_spares(const Process& process) {
    SpareCounts counts;
    for_each_record(process, format::Record::spares, [&](Cursor& fields, const DeferredRecord&) {
        if (const std::optional<SnapshotIndex> snapshot = process.snapshot_at(fields.id()))
            counts[*snapshot] = read_counters(fields);
    });
    return counts;
}

std::optional<OutOfMemory> read_out_of_memory(const Process& process) {
    std::optional<OutOfMemory> last;
    std::uint64_t count = 0;
    for_each_record(process, format::Record::out_of_memory, [&](Cursor& fields, const DeferredRecord&) {
        OutOfMemory event;
        Shortage& shortage = event.shortage;
        event.sequence = fields.id();
        event.device = read_place(fields);
        fields.choice(format::Refuser::torch);
        event.site = fields.id();
        shortage.requested = read_size(fields);
        shortage.live = read_size(fields);
        const std::int64_t unused = read_size(fields);
        shortage.fragmented = std::min(read_size(fields), unused);
        shortage.cached = unused - shortage.fragmented;
        shortage.free = read_size(fields);
        shortage.total = read_size(fields);
        const std::int64_t own = read_size(fields);
        if (own > 0)
            shortage.other_processes = std::max<std::int64_t>(shortage.total - shortage.free - own, 0);
        event.count = ++count;
        last = std::move(event);
    });
    return last;
}

std::vector<CommunicatorRecord> read_communicators(const Process& process) {
    std::vector<CommunicatorRecord> records;
    for_each_record(process, format::Record::communicator, [&](Cursor& fields, const DeferredRecord& record) {
        const auto event = fields.choice(format::CommunicatorEvent::destroyed);
        fields.number();
        records.push_back({event, fields.id(), record.after ? *record.after + 1 : 0});
    });
    return records;
}

}  // namespace stepleak::analyzer

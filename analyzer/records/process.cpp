#include "records/process.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>

#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

auto first_after(std::span<const Reading> readings, SnapshotIndex snapshot) {
    return std::upper_bound(
        readings.begin(), readings.end(), snapshot,
        [](SnapshotIndex wanted, const Reading& reading) { return wanted < reading.snapshot; });
}

}  // namespace

std::string_view ProcessInfo::property(std::string_view key) const {
    const auto found = properties.find(key);
    return found == properties.end() ? std::string_view{} : found->second;
}

std::optional<int> ProcessInfo::number_property(std::string_view key) const {
    const std::string_view text = property(key);
    int value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end() || value < 0) return std::nullopt;
    return value;
}

std::uint64_t ProcessInfo::count(Boundary boundary) const {
    const auto found = boundary_counts.find(boundary);
    return found == boundary_counts.end() ? 0 : found->second;
}

bool ProcessInfo::has_stopped_recording() const {
    return std::ranges::count(problems, format::Severity::stopped, &Problem::severity) > 0;
}

const StepKind* ProcessInfo::steps_as(StepRole role) const {
    for (const auto& [id, kind] : step_kinds) {
        if (kind.role == role && kind.count > 0) return &kind;
    }
    return nullptr;
}

std::span<const Reading> Gauges::readings(Gauge gauge, Place place) const {
    const auto found = all.find({gauge, place});
    return found == all.end() ? std::span<const Reading>{} : found->second;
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
    for (const auto& entry : all) {
        if (const Place place = entry.first.second) found.insert(*place);
    }
    return {found.begin(), found.end()};
}

Live SiteHistory::at(SnapshotIndex snapshot) const {
    const auto later =
        std::upper_bound(changes.begin(), changes.end(), snapshot,
                         [](SnapshotIndex index, const Change& change) { return index < change.snapshot; });
    return later == changes.begin() ? Live{} : std::prev(later)->live;
}

const SiteHistory* Process::site(SiteId id) const {
    const std::uint32_t* position = site_positions.find(id);
    return position != nullptr ? &sites[*position] : nullptr;
}

std::string_view Process::string(StringId id) const {
    const auto found = strings.find(id);
    return found == strings.end() ? std::string_view{} : found->second;
}

std::vector<FrameId> Process::frames_of(StackId stack) const {
    std::vector<FrameId> result;
    for (const StackNode* node = stacks.find(stack); node != nullptr; node = stacks.find(node->outer)) {
        result.push_back(node->frame);
    }
    return result;
}

std::optional<SnapshotIndex> Process::snapshot_at(std::uint32_t sequence) const {
    const auto later = std::upper_bound(
        snapshots.begin(), snapshots.end(), sequence,
        [](std::uint32_t wanted, const Snapshot& snapshot) { return wanted < snapshot.sequence; });
    if (later == snapshots.begin()) return std::nullopt;
    return static_cast<SnapshotIndex>(later - snapshots.begin() - 1);
}

bool Process::is_step_as(StepRole role, SnapshotIndex snapshot) const {
    const auto kind = info.step_kinds.find(snapshots[snapshot].step_kind);
    return kind != info.step_kinds.end() && kind->second.role == role;
}

std::vector<std::int64_t> live_bytes(const Process& process,
                                     const std::function<bool(const SiteHistory&)>& choose) {
    // Doubles are exact for any real machine, and cannot overflow on a made-up dump.
    std::vector<double> changes(process.snapshots.size());
    for (const SiteHistory& site : process.sites) {
        if (!choose(site)) continue;
        std::int64_t before = 0;
        for (const Change& change : site.changes) {
            changes[change.snapshot] += static_cast<double>(change.live.bytes - before);
            before = change.live.bytes;
        }
    }
    constexpr auto most = static_cast<double>(Cursor::max_count);
    std::vector<std::int64_t> totals;
    totals.reserve(changes.size());
    double total = 0;
    for (const double change : changes) {
        total += change;
        totals.push_back(static_cast<std::int64_t>(std::clamp(total, -most, most)));
    }
    return totals;
}

}  // namespace stepleak::analyzer

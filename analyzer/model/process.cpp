#include "model/process.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>

namespace stepleak::analyzer {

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

std::vector<DeferredRecord> Process::records(format::Record type) const {
    std::vector<DeferredRecord> result;
    std::copy_if(deferred.begin(), deferred.end(), std::back_inserter(result),
                 [type](const DeferredRecord& record) { return record.type == type; });
    return result;
}

std::vector<std::uint8_t> Process::payload(const DeferredRecord& record) const {
    return file->read(record.offset, record.size);
}

}  // namespace stepleak::analyzer

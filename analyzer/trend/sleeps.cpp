#include "trend/sleeps.hpp"

#include <algorithm>
#include <vector>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// The lowest values from each change on.
SiteHistory floor_of(SiteHistory site) {
    for (std::size_t index = site.changes.size(); index-- > 1;) {
        Live& live = site.changes[index - 1].live;
        const Live& next = site.changes[index].live;
        live = {std::min(live.bytes, next.bytes), std::min(live.blocks, next.blocks)};
    }
    return site;
}

}  // namespace

SiteHistory gained_asleep(const Process& process, const SiteHistory& untraced) {
    SiteHistory gained;
    const auto& snapshots = process.snapshots;
    auto start = std::ranges::find_if(snapshots, is_asleep);
    if (start == snapshots.end()) return gained;
    const SiteHistory floor = floor_of(untraced);
    for (Live sum; start != snapshots.end();) {
        const auto end = std::find_if_not(start, snapshots.end(), is_asleep);
        const auto from = [&](auto snapshot) {
            return std::ranges::lower_bound(floor.changes, snapshot - snapshots.begin(), {},
                                            &Change::snapshot);
        };
        const auto first = from(start);
        start = std::find_if(end, snapshots.end(), is_asleep);
        // Python's pools are not counted at each snapshot, so the first change of the watch belongs to it
        // too.
        const auto last = from(end - 1) < from(start) ? from(end - 1) + 1 : from(start);
        if (first == floor.changes.begin() || first == last ||
            std::prev(last)->live.bytes - std::prev(first)->live.bytes < thresholds::min_gain_asleep)
            continue;
        const auto last_asleep = static_cast<SnapshotIndex>(end - 1 - snapshots.begin());
        for (auto change = first; change != last; ++change) {
            sum.bytes += change->live.bytes - std::prev(change)->live.bytes;
            sum.blocks += change->live.blocks - std::prev(change)->live.blocks;
            gained.changes.push_back({std::min(change->snapshot, last_asleep), sum});
        }
    }
    return gained;
}

bool has_overslept(const Process& process, const Axis& axis) {
    const auto awake = std::find_if_not(axis.rbegin(), axis.rend(), [&](const Tick& tick) {
        return is_asleep(process.snapshots[tick.snapshot]);
    });
    const double start = awake != axis.rend() ? awake->position : axis.front().position;
    return axis.back().position > thresholds::max_sleep_factor * start && awake != axis.rbegin();
}

}  // namespace stepleak::analyzer

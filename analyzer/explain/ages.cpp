#include "explain/ages.hpp"

#include <algorithm>

namespace stepleak::analyzer {

Ages::Ages(const Process& process, const Timeline& timeline, Unit unit, SnapshotIndex now) {
    const auto add = [&](SnapshotIndex snapshot, double position) {
        if (snapshot > now) return;
        sequences_.push_back(process.snapshots[snapshot].sequence);
        positions_.push_back(static_cast<float>(position));
    };
    if (unit == Unit::second) {
        for (SnapshotIndex snapshot = 0; snapshot <= now; ++snapshot)
            add(snapshot, timeline.position(process, unit, snapshot));
    } else {
        for (const Tick& tick : unit == Unit::step ? timeline.steps : timeline.trial_starts)
            add(tick.snapshot, tick.position);
    }
    now_ = positions_.empty() ? 0 : positions_.back();
    // The first steps begin at 0, but what comes before the first trial belongs to it.
    if (unit == Unit::trial && !positions_.empty()) first_ = positions_.front();
    recent_ = of(process.snapshots[now].sequence);
}

float Ages::of(std::uint32_t birth) const {
    const auto after = std::ranges::lower_bound(sequences_, birth);
    return after == sequences_.begin() ? first_ : positions_[after - sequences_.begin() - 1];
}

}  // namespace stepleak::analyzer

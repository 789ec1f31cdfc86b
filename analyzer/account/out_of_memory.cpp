#include "account/out_of_memory.hpp"

#include <algorithm>
#include <functional>

#include "account/peaks.hpp"
#include "account/usage.hpp"
#include "records/fields.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {
namespace {

// The history of one device, or of pinned memory, up to a failed request.
class History {
public:
    History(const ProcessUsage& usage, Place place, SnapshotIndex failure)
        : usage_(usage), place_(place), failure_(failure), steps_(before_failure(usage.timeline.steps)) {
        live_ = live_bytes(usage.process, [&](const SiteHistory& site) { return competes_for(place, site); });
    }

    [[nodiscard]] std::uint64_t steps() const {
        return steps_.empty() ? 0 : static_cast<std::uint64_t>(steps_.back().position);
    }

    [[nodiscard]] std::int64_t leaked(std::span<const Growth> growths, std::span<const Drift> drifts) const {
        double found = 0;
        for (const Growth& growth : growths) {
            const SiteHistory* site = usage_.process.site(growth.site);
            if (site == nullptr || !competes_for(place_, *site) || growth.first >= failure_) continue;
            found += static_cast<double>(site->at(std::min(growth.last, failure_)).bytes -
                                         site->at(growth.first).bytes);
        }
        double without_site = 0;
        for (const Drift& drift : drifts) {
            if (drift.kind == DriftKind::device && drift.resource.device == place_)
                without_site += drift.gain();
        }
        const auto whole = [](double bytes) {
            return static_cast<std::int64_t>(std::clamp(bytes, 0.0, static_cast<double>(Cursor::max_count)));
        };
        return whole(without_site) + std::max({whole(found), gain_over(steps_, 2),
                                               gain_over(before_failure(usage_.timeline.trial_points), 1)});
    }

    [[nodiscard]] std::int64_t live_after_last_step() const {
        return steps_.empty() ? 0 : live_[steps_.back().snapshot];
    }

    [[nodiscard]] std::int64_t largest_step() const {
        std::int64_t largest = 0;
        for (std::size_t index = 1; index < steps_.size(); ++index) {
            const SnapshotIndex start = steps_[index - 1].snapshot;
            const SnapshotIndex end = steps_[index].snapshot;
            if (steps_[index].position - steps_[index - 1].position > 1) continue;  // Thinned out.
            const std::int64_t top = usage_.gauges.highest(Gauge::device_peak_bytes, place_, start, end);
            largest = std::max(largest, std::max(top, live_[end]) - live_[start]);
        }
        return largest;
    }

private:
    [[nodiscard]] std::span<const Tick> before_failure(const Axis& axis) const {
        return {axis.begin(), std::partition_point(axis.begin(), axis.end(), [&](const Tick& tick) {
                    return tick.snapshot < failure_;
                })};
    }

    [[nodiscard]] std::int64_t gain_over(std::span<const Tick> ticks, std::size_t least_rises) const {
        std::vector<std::int64_t> values;
        for (const Tick& tick : ticks) values.push_back(live_[tick.snapshot]);
        return lasting_gain(values, least_rises);
    }

    const ProcessUsage& usage_;
    Place place_;
    SnapshotIndex failure_;
    std::span<const Tick> steps_;
    std::vector<std::int64_t> live_;
};

}  // namespace

Blame assign_blame(const Shortage& shortage) {
    const std::int64_t held = shortage.live + shortage.cached + shortage.fragmented;
    const std::int64_t oversize = shortage.this_step - shortage.usual_step;
    const std::int64_t missing = shortage.missing();

    // Each suspect must be large enough to have made the difference, and to matter. The largest is blamed.
    struct Suspect {
        Blame blame;
        std::int64_t bytes;
        bool suffices;
    };
    Suspect worst{Blame::step_size, 0, true};
    for (const Suspect& suspect : {
             Suspect{Blame::leak, shortage.leaked,
                     shortage.leaked >= oversize && shortage.leaked >= held / 20},
             Suspect{Blame::fragmentation, shortage.fragmented,
                     shortage.fragmented >= missing && (shortage.fragmented >= held / 10 || oversize <= 0)},
             Suspect{
                 Blame::other_processes, shortage.other_processes,
                 !shortage.is_capped() && shortage.other_processes >= std::max(missing, shortage.total / 10)},
         }) {
        if (suspect.suffices && suspect.bytes > worst.bytes) worst = suspect;
    }
    return worst.blame;
}

std::int64_t lasting_gain(std::span<const std::int64_t> live, std::size_t least_rises) {
    if (live.empty()) return 0;
    std::int64_t floor = live.back();
    std::size_t rises = 0;
    std::size_t last_rise = 0;
    for (std::size_t index = live.size() - 1; index-- > 0;) {
        if (live[index] >= floor) continue;
        floor = live[index];
        if (rises++ == 0) last_rise = index + 1;
    }
    return rises >= least_rises && 3 * (last_rise + 1) > 2 * live.size() ? live.back() - floor : 0;
}

bool competes_for(Place place, const SiteHistory& site) {
    return site.pool.resource == Resource::memory_of(place) && (place || site.pool.holds(Contents::buffers));
}

std::optional<OutOfMemory> explain_out_of_memory(const ProcessUsage& usage, std::span<const Growth> growths,
                                                 std::span<const Drift> drifts, Symbolizer& symbolizer) {
    const Process& process = usage.process;
    if (!process.failed_request) return std::nullopt;
    const FailedRequest& request = *process.failed_request;
    const SnapshotIndex failure = process.snapshot_at(request.sequence).value_or(0);
    const History history(usage, request.device, failure);
    const std::int64_t fragmented = std::min(request.fragmented, request.unused);
    const Shortage shortage{
        .requested = request.requested,
        .live = request.live,
        .cached = request.unused - fragmented,
        .fragmented = fragmented,
        .free = request.free,
        .total = request.total,
        .other_processes =
            request.own > 0 ? std::max<std::int64_t>(request.total - request.free - request.own, 0) : 0,
        .leaked = history.leaked(growths, drifts),
        .this_step = request.live + request.requested - history.live_after_last_step(),
        .usual_step = history.largest_step()};
    const SiteHistory* site = process.site(request.site);
    const std::vector<Frame> frames = symbolizer.frames(process, site != nullptr ? site->stack : 0);
    OutOfMemory result{.device = request.device,
                       .shortage = shortage,
                       .blame = assign_blame(shortage),
                       .steps_before = history.steps(),
                       .count = process.failed_requests,
                       .survived = !usage.timeline.steps.empty() && usage.last_at_work() > failure,
                       .where = frames.empty() ? std::nullopt : std::optional(*blamed_frame(frames))};
    const LiveSites live = live_at(process, failure, std::bind_front(competes_for, request.device));
    if (Composition arrays = compose(process, live, 0, failure); arrays.bytes > 0) {
        result.reliefs =
            find_reliefs(arrays, shortage, use_by_stack(process, request.site),
                         std::clamp(process.info.number_property("world_size").value_or(1), 1, 1 << 20));
        result.arrays = std::move(arrays);
    }
    return result;
}

}  // namespace stepleak::analyzer

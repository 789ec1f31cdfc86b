#include <algorithm>

#include "accounts/blame.hpp"
#include "accounts/books.hpp"
#include "accounts/totals.hpp"
#include "dump/cursor.hpp"

namespace stepleak::analyzer {
namespace {

// The history of one device, or of pinned memory, up to a failed request.
class History {
public:
    History(const Books& books, Place place, SnapshotIndex failure)
        : books_(books), place_(place), failure_(failure), steps_(before_failure(books.timeline.steps)) {
        live_ = live_bytes(books.process, [&](const SiteHistory& site) { return is_here(site); });
    }

    [[nodiscard]] std::uint64_t steps() const {
        return steps_.empty() ? 0 : static_cast<std::uint64_t>(steps_.back().position);
    }

    [[nodiscard]] std::int64_t leaked(std::span<const Drift> drifts) const {
        double found = 0;
        for (const Growth& growth : books_.growths) {
            const SiteHistory* site = books_.process.site(growth.site);
            if (site == nullptr || !is_here(*site) || growth.first >= failure_) continue;
            found += static_cast<double>(site->at(std::min(growth.last, failure_)).bytes -
                                         site->at(growth.first).bytes);
        }
        double without_site = 0;
        for (const Drift& drift : drifts) {
            if (drift.kind == DriftKind::device && drift.device == place_)
                without_site += drift.per_unit * (drift.to - drift.from);
        }
        const auto whole = [](double bytes) {
            return static_cast<std::int64_t>(std::clamp(bytes, 0.0, static_cast<double>(Cursor::max_count)));
        };
        return whole(without_site) + std::max({whole(found), gain_over(steps_, 2),
                                               gain_over(before_failure(books_.timeline.trial_points), 1)});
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
            const std::int64_t top = books_.gauges.highest(Gauge::device_peak_bytes, place_, start, end);
            largest = std::max(largest, std::max(top, live_[end]) - live_[start]);
        }
        return largest;
    }

private:
    [[nodiscard]] bool is_here(const SiteHistory& site) const {
        return place_ ? site.device == place_ : site.domain == Domain::pinned;
    }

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

    const Books& books_;
    Place place_;
    SnapshotIndex failure_;
    std::span<const Tick> steps_;
    std::vector<std::int64_t> live_;
};

}  // namespace

void explain_out_of_memory(const Books& books, Accounts& accounts) {
    std::optional<OutOfMemory> event = read_out_of_memory(books.process);
    if (!event) return;
    const SnapshotIndex failure = books.process.snapshot_at(event->sequence).value_or(0);
    const History history(books, event->device, failure);
    Shortage& shortage = event->shortage;
    shortage.leaked = history.leaked(accounts.drifts);
    shortage.this_step = shortage.live + shortage.requested - history.live_after_last_step();
    shortage.usual_step = history.largest_step();
    event->blame = assign_blame(shortage);
    event->steps_before = history.steps();
    event->survived = !books.timeline.steps.empty() && books.last_at_work() > failure;
    accounts.out_of_memory = std::move(event);
}

}  // namespace stepleak::analyzer

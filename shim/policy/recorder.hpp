#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/guards.hpp"
#include "policy/audits.hpp"
#include "policy/boundaries.hpp"
#include "policy/budget.hpp"
#include "policy/graph_schedule.hpp"

namespace stepleak::shim {

// The state of the policy, guarded by the lock: it takes each snapshot, and decides after it what to
// trace, when the clock is next due and whether an object graph is.
class Recorder {
public:
    void start(const Locked&, format::Origin origin);

    // 0 after the exit snapshot.
    std::uint32_t take_snapshot(const Locked&, const Occasion& occasion);

    void note_trial(const Locked&);
    void note_import(const Locked&);
    void note_graph(const Locked&, Nanoseconds start, Nanoseconds end);

    // True once for each graph that falls due.
    bool take_due_graph() { return std::exchange(graph_is_due_, false); }
    [[nodiscard]] bool takes_graph_at_exit(bool is_asked_for) const;
    [[nodiscard]] Nanoseconds next_tick() const { return next_tick_; }

private:
    bool ends_epoch(const Occasion& occasion);
    void end_epoch(const Locked&, Boundary boundary, Nanoseconds now);
    void choose_coverage(const Locked&, Boundary boundary);
    void schedule_tick(bool is_step, Nanoseconds now);
    [[nodiscard]] std::uint64_t& count_of(const Occasion& occasion) {
        return occasion.boundary == Boundary::step
                   ? step_counts_[static_cast<std::size_t>(occasion.step_kind)]
                   : counts_[static_cast<std::size_t>(occasion.boundary)];
    }

    std::array<std::uint64_t, format::boundary_count> counts_{};
    std::array<std::uint64_t, max_kinds> step_counts_{};
    AuditSchedule audits_;
    GraphSchedule graphs_;
    TimeBudget census_budget_{100 * millisecond, 400};
    TimeBudget usage_budget_{50 * millisecond, 400};
    Nanoseconds started_at_ = 0;
    Nanoseconds last_step_at_ = 0;
    Nanoseconds last_import_at_ = 0;
    Nanoseconds next_tick_ = 0;
    int recent_imports_ = 0;
    bool starting_up_ = false;
    bool has_stepped_ = false;
    bool has_declared_steps_ = false;
    bool auditing_ = false;
    bool graph_is_due_ = false;
    bool has_exited_ = false;
};

}  // namespace stepleak::shim

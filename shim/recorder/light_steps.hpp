// In a fast loop, most steps get a *light* snapshot: it has the sites that have changed, and asks no source.
#pragma once

#include <cstdint>

#include "base/budget.hpp"
#include "base/system.hpp"

namespace stepleak::shim {

class LightSteps {
public:
    // `number` is the step's own. The sources go by ladders of those.
    [[nodiscard]] bool allow(std::uint64_t number, Nanoseconds now) const {
        return in_a_row_ > first_in_full && now - last_full_at_ < time_between_full &&
               !is_on_ladder(in_a_row_, Pacing::usual_rungs) && !is_on_ladder(number, Pacing::usual_rungs);
    }

    void note_routine_snapshot() { ++in_a_row_; }
    void note_full_snapshot(Nanoseconds now) { last_full_at_ = now; }

    void make_next_full() { last_full_at_ = 0; }
    void start_over() { in_a_row_ = 0; }

    // Once writing each would take too much of the job's time, they wait in memory for the next full one.
    template <typename Flush>
    void flush_if_cheap(Nanoseconds now, Flush flush) {
        if (flush_budget_.allows(now)) flush_budget_.run_if(true, flush);
    }

private:
    static constexpr std::uint64_t first_in_full = 256;
    static constexpr Nanoseconds time_between_full = 16 * millisecond;

    TimeBudget flush_budget_{10 * millisecond, 2000};
    Nanoseconds last_full_at_ = 0;
    std::uint64_t in_a_row_ = 0;  // Steps, with the ticks between them.
};

}  // namespace stepleak::shim

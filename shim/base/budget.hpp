// Limits on how often costly work is done.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/system.hpp"

namespace stepleak::shim {

// Lets a kind of work take a start-up allowance, and after that one part in `divisor` of the job's time.
class TimeBudget {
public:
    constexpr TimeBudget(Nanoseconds allowance, int divisor) : allowance_(allowance), divisor_(divisor) {}

    [[nodiscard]] bool allows(Nanoseconds now) const { return now >= repaid_at_ - allowance_ * divisor_; }

    void spend(Nanoseconds start, Nanoseconds end) {
        repaid_at_ = std::max(repaid_at_, start) + (end - start) * divisor_;
    }

    // For work that has just ended.
    void spend(Nanoseconds duration) {
        const Nanoseconds now = monotonic_time();
        spend(now - duration, now);
    }

    template <typename Work>
    void run_if(bool forced, Work work) {
        const Nanoseconds start = monotonic_time();
        if (!forced && !allows(start)) return;
        work();
        spend(start, monotonic_time());
    }

private:
    Nanoseconds allowance_;
    int divisor_;
    Nanoseconds repaid_at_ = 0;
};

// The same for short work of a steady cost. One piece that had to wait for a core does not stop the next for
// seconds.
class SteadyBudget {
public:
    constexpr SteadyBudget(Nanoseconds allowance, int divisor) : budget_(allowance, divisor) {}

    [[nodiscard]] bool allows(Nanoseconds now) const { return budget_.allows(now); }

    void spend(Nanoseconds start, Nanoseconds end) {
        budget_.spend(start, start + std::min(end - start, std::exchange(last_cost_, end - start)));
    }

private:
    TimeBudget budget_;
    Nanoseconds last_cost_ = 0;
};

// A ladder has `rungs` evenly spaced numbers in each doubling, which is a power of two.
constexpr std::uint64_t last_rung_up_to(std::uint64_t number, std::uint64_t rungs) {
    const int low_bits = std::max(std::countl_zero(rungs) - std::countl_zero(number), 0);
    return number >> low_bits << low_bits;
}

constexpr bool is_on_ladder(std::uint64_t number, std::uint64_t rungs) {
    return number != 0 && number == last_rung_up_to(number, rungs);
}

// For a figure that is judged. A busy machine uses a budget up at once, so the ladder keeps the readings
// coming, to the end of any run.
class Pacing {
public:
    static constexpr std::uint64_t usual_rungs = 32;

    // Those at which nothing was read also climb the ladder. Guarded by the lock.
    static inline constinit std::uint64_t steps_passed_over = 0;

    constexpr explicit Pacing(TimeBudget budget, std::uint64_t rungs = usual_rungs)
        : budget_(budget), rungs_(rungs) {}

    template <typename Work>
    void run_if_due(bool is_step, Work work) {
        std::uint64_t& chances = chances_[is_step ? 1 : 0];
        const std::uint64_t before = chances++;
        if (is_step) {
            const std::uint64_t passed =
                steps_passed_over - std::exchange(passed_over_before_, steps_passed_over);
            chances += before != 0 ? passed : 0;
        }
        budget_.run_if(last_rung_up_to(chances, rungs_) > before, work);
    }

    // The rungs are close again.
    void restart_ladder() { chances_ = {}; }

private:
    TimeBudget budget_;
    std::uint64_t rungs_;
    std::array<std::uint64_t, 2> chances_{};
    std::uint64_t passed_over_before_ = 0;
};

// Says yes the first 80 times that it is asked, and then ever more rarely, down to one time in sixteen.
class GrowingGaps {
public:
    bool is_due() {
        if (++chances_ < next_) return false;
        next_ = chances_ + (chances_ < 80 ? 1 : std::min<std::int64_t>(chances_ / 16, 16));
        return true;
    }

private:
    std::int64_t chances_ = 0;
    std::int64_t next_ = 0;
};

}  // namespace stepleak::shim

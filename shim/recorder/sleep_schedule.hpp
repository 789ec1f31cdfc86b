// Decides when the hooks on small blocks sleep, from the total of those blocks at the ends of steps.
//
// They are awake for a *watch* of some steps. If the total stayed flat in it, or grew evenly, they sleep for
// as long as it goes on like that, and at most as long as the run has lasted. A total that does otherwise
// wakes them, and makes the next watch longer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/options.hpp"
#include "base/system.hpp"

namespace stepleak::shim {

class SleepSchedule {
public:
    // A total that is off by less is taken to be as expected.
    static constexpr std::int64_t tolerance = 16 << 10;

    constexpr explicit SleepSchedule(const GrowthLimits& limits) : limits_(limits) {}

    [[nodiscard]] bool is_asleep() const { return is_asleep_; }
    // Since the watch or the sleep began.
    [[nodiscard]] std::int64_t steps() const { return step_ - start_; }

    // For a step while awake. True if the watch is over, and the hooks may sleep.
    bool watch(std::optional<std::int64_t> total, Nanoseconds now) {
        if (++step_ <= warm_up_steps) forget_totals();
        if (steps() == 1) started_at_ = now;
        if (!total || steps() == 0) return false;
        note(*total);
        if (steps() < least_watch_ || step_ < awake_until_) return false;
        step_time_ = std::max<Nanoseconds>((now - started_at_) / (steps() - 1), 1);
        if (const std::int64_t lump = size_of_lump(); lump > tolerance + swing_) {
            await_next(lump, seen_.lump_step);
        } else if (swing_ <= widest_swing()) {
            return true;
        }
        if (swing_ > widest_swing()) swing_ = 0;
        forget_totals();
        return false;
    }

    // Follows a watch that is over. `rate` is what steady sites keep in a step.
    void fall_asleep(double rate) {
        sleep_ = {.base = seen_.last, .rate = rate};
        sleep_.length = std::min(step_, std::max({usual_sleep, 16 * least_watch_, sleep_time / step_time_}));
        is_asleep_ = true;
        start_ = step_;
    }

    // For a step while asleep. It may end the sleep.
    void sleep_on(std::optional<std::int64_t> total) {
        ++step_;
        if (!sleep_.has_stalled) sleep_.growth += sleep_.rate;
        if (!total) return;
        const auto gain = static_cast<double>(*total - sleep_.base);
        const auto slack = static_cast<double>(tolerance / 2 + swing_);
        sleep_.has_stalled = sleep_.growth > gain + slack;
        sleep_.growth = std::clamp(std::clamp(sleep_.growth, gain - slack, gain + slack), 0.0,
                                   most_of_rate * sleep_.rate * static_cast<double>(steps()));
        sleep_.highest_gain = std::max(sleep_.highest_gain, gain);
        const bool is_off = std::max(gain - sleep_.growth, sleep_.highest_gain - gain) >
                            static_cast<double>(tolerance + swing_);
        if (!is_off && steps() < sleep_.length) return;
        if (!is_off) least_watch_ = std::max({shortest_watch, steps() / 32, least_watch_ / 2});
        interrupt();
        if (is_off) lengthen_watch();
        note(*total);
    }

    // The bytes that the steady sites have gained in the last sleep.
    [[nodiscard]] double growth() const { return sleep_.growth; }

    // Ends a sleep, or starts the watch again.
    void interrupt() {
        start_ = step_;
        if (!std::exchange(is_asleep_, false)) return;
        // What came unexpectedly then counts as a lump.
        const std::int64_t expected = sleep_.base + static_cast<std::int64_t>(sleep_.growth);
        seen_ = {.first = expected, .high = expected, .first_step = step_, .last_step = step_};
        swing_ -= swing_ / 4;
    }

    // For steps whose totals say nothing about the job.
    void forget_totals() {
        interrupt();
        seen_ = {};
    }

    // The last sleep has missed something.
    void lengthen_watch() { least_watch_ = std::max(std::min(4 * least_watch_, step_), shortest_watch); }

    // What a trial leaves behind is allocated only once, so the hooks wait for the end of another as long.
    void note_trial() {
        stay_awake(step_ + with_margin(step_ - std::exchange(trial_step_, step_)));
        interrupt();
    }

    // The process has gained so much that no site has.
    void note_unexplained(std::int64_t bytes) {
        await_next(bytes, step_);
        interrupt();
    }

private:
    static constexpr std::int64_t warm_up_steps = 32;
    static constexpr std::int64_t shortest_watch = 10;
    static constexpr std::int64_t usual_sleep = 256;
    static constexpr Nanoseconds sleep_time = 4 * second;  // Waking takes milliseconds in a large heap.
    static constexpr double most_of_rate = 1.25;
    static constexpr std::int64_t negligible_part_of_limit = 64;

    struct Seen {
        std::int64_t first = 0;
        std::int64_t high = 0;
        std::int64_t last = 0;
        std::int64_t first_step = 0;  // 0 before the first total.
        std::int64_t last_step = 0;
        // The steepest rise to a new high.
        std::int64_t lump = 0;
        std::int64_t lump_steps = 1;
        std::int64_t lump_step = 0;
    };

    struct Sleep {
        std::int64_t base = 0;
        double rate = 0;
        double growth = 0;
        double highest_gain = 0;
        std::int64_t length = 0;
        bool has_stalled = false;
    };

    static std::int64_t with_margin(std::int64_t steps) { return steps + steps / 4; }

    void note(std::int64_t total) {
        if (seen_.first_step == 0) seen_ = {.first = total, .high = total, .first_step = step_, .last_step = step_};
        const std::int64_t rise = total - seen_.high;
        const std::int64_t gap = std::max<std::int64_t>(step_ - std::exchange(seen_.last_step, step_), 1);
        if (rise > tolerance && rise / gap > seen_.lump / seen_.lump_steps) {
            seen_.lump = rise;
            seen_.lump_steps = gap;
            seen_.lump_step = step_;
        }
        swing_ = std::max(swing_, -rise);
        seen_.high = std::max(seen_.high, total);
        seen_.last = total;
    }

    // Beyond what even growth brings.
    [[nodiscard]] std::int64_t size_of_lump() const {
        const std::int64_t others = std::max<std::int64_t>(seen_.last_step - seen_.first_step - seen_.lump_steps, 1);
        const std::int64_t usual = (seen_.high - seen_.first - seen_.lump) / others * seen_.lump_steps;
        return std::min(seen_.lump - 2 * usual, seen_.last - seen_.first);
    }

    // A fast loop fills memory with less in each step.
    [[nodiscard]] double limit_per_step() const {
        return std::min(static_cast<double>(limits_.per_step),
                        static_cast<double>(limits_.per_second) * static_cast<double>(step_time_) / second);
    }

    // A leak at the limit must outgrow it in half of the steps that a verdict needs, or within a second.
    [[nodiscard]] std::int64_t widest_swing() const {
        return std::max(limits_.per_step * std::clamp<std::int64_t>(step_ / 40, 10, 50),
                        limits_.per_step * (second / 64) / step_time_);
    }

    // It may come once in each epoch, of which one has passed. If the next takes very long, they are no leak.
    void await_next(std::int64_t lump, std::int64_t step) {
        const double steps = static_cast<double>(lump * negligible_part_of_limit) / (limit_per_step() + 1e-3);
        stay_awake(step + static_cast<std::int64_t>(std::min(steps, static_cast<double>(with_margin(step)))));
    }

    void stay_awake(std::int64_t until) { awake_until_ = std::max(awake_until_, until); }

    GrowthLimits limits_;
    Seen seen_;
    Sleep sleep_;
    std::int64_t step_ = 0;
    std::int64_t start_ = 0;
    std::int64_t trial_step_ = 0;
    std::int64_t least_watch_ = shortest_watch;
    std::int64_t awake_until_ = 2 * warm_up_steps;
    std::int64_t swing_ = 0;  // How far the total falls from its highs.
    Nanoseconds started_at_ = 0;
    Nanoseconds step_time_ = second;
    bool is_asleep_ = false;
};

}  // namespace stepleak::shim

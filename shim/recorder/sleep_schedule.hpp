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

#include "base/budget.hpp"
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
        if (steps() > 1) step_time_ = std::max<Nanoseconds>((now - started_at_) / (steps() - 1), 1);
        if (!total || steps() == 0) return false;
        note(*total);
        const std::int64_t fall = seen_.high - *total;
        const bool has_fallen = fall > widest_swing();
        if (!has_fallen) swing_ = std::max({swing_, fall, least_swing()});
        if (!has_fallen && (steps() < least_watch_ || step_ < awake_until_)) return false;
        if (const std::int64_t lasting = std::min(seen_.first, *total); lasting > seen_.most_expected) {
            missed_bytes_ = std::max(missed_bytes_, lasting - seen_.most_expected);
            await_next(lasting - seen_.most_expected + tolerance, seen_.first_step);
        }
        if (const std::int64_t lump = size_of_lump(); lump > tolerance + swing_) {
            await_next(lump, seen_.lump_step);
            forget_totals();
        }
        if (has_fallen) forget_totals();
        return steps() > 0 && step_ >= awake_until_;
    }

    // `rate` is what steady sites keep in a step of the watch. Those of a full ring buffer seem to as well,
    // if what they drop came in a sleep, and so do those of a cache that is swept now and then.
    [[nodiscard]] bool refutes(double rate) const {
        const auto gain_since = [&](std::int64_t step) {
            return rate * static_cast<double>(seen_.last_step - step);
        };
        return gain_since(seen_.first_step) >
                   2 * static_cast<double>(seen_.last - seen_.first + tolerance + swing_) ||
               (plateau_.first_step < seen_.first_step &&
                gain_since(plateau_.first_step) > static_cast<double>(2 * tolerance + swing_));
    }

    // Follows a watch that is over.
    void fall_asleep(double rate) {
        sleep_ = {.base = seen_.last, .rate = refutes(rate) ? 0 : rate};
        sleep_.length = std::min(step_, std::max({usual_sleep, 16 * least_watch_, sleep_time / step_time_}));
        // Other growth could take over at the same rate.
        if (sleep_.rate > harmless_growth())
            sleep_.length = std::min(sleep_.length, std::max(usual_sleep / 2, step_ / 4));
        is_asleep_ = true;
        start_ = step_;
    }

    // For a step while asleep. It may end the sleep. `losses` are the bytes of old blocks that have died in
    // it.
    void sleep_on(std::optional<std::int64_t> total, std::int64_t losses) {
        ++step_;
        sleep_.growth += sleep_.rate;
        if (!total) return;
        follow_plateau(*total);
        const auto gain = static_cast<double>(*total - sleep_.base);
        sleep_.highest_gain = std::max(sleep_.highest_gain, gain);
        sleep_.fall = sleep_.highest_gain - gain;
        if (const auto fall = static_cast<std::int64_t>(sleep_.fall); fall <= widest_swing())
            swing_ = std::max(swing_, fall);
        if (sleep_.fall > leeway()) return end_with_fall();
        const double foreseen = sleep_.rate * static_cast<double>(steps());
        sleep_.growth = std::clamp(std::clamp(sleep_.growth, gain - leeway() / 2, gain + noise() / 2), 0.0,
                                   most_of_rate * foreseen);
        sleep_.has_climbed = gain - sleep_.growth > leeway();
        // Later growth would be charged to sites that have stopped.
        const bool has_stalled = foreseen - most_of_rate * most_of_rate * gain > noise();
        const bool is_unsure = is_diluted(gain, foreseen);
        if (!sleep_.has_climbed && !has_stalled && !is_unsure && !have_made_way(losses) &&
            steps() < sleep_.length)
            return;
        if (is_unsure || gain - sleep_.growth > leeway() + harmless_gain() ||
            (has_stalled && sleep_.rate > harmless_growth())) {
            lengthen_watch();
        } else if (steps() >= sleep_.length) {
            least_watch_ = std::max({shortest_watch, steps() / 32, least_watch_ / 2});
        }
        if (sleep_.has_climbed) plateau_ = {*total, step_};
        interrupt();
        note(*total);
    }

    [[nodiscard]] bool is_above_expected(std::int64_t total) const {
        return static_cast<double>(total - sleep_.base) > sleep_.growth + leeway();
    }

    // Counting from well below the leeway dates the start of a leak. Mere noise soon stops setting new highs.
    [[nodiscard]] bool is_new_high(std::int64_t total) const {
        return static_cast<double>(total - sleep_.base - tolerance) >
               std::max(sleep_.highest_gain, sleep_.growth + 2 * sleep_.rate);
    }

    // A watch needs a total at each end, and a few between them to tell a lump from even growth.
    [[nodiscard]] bool watch_needs_next_total() const {
        const std::int64_t next = steps() + 1;
        if (step_ < warm_up_steps) return false;
        return next == std::max(least_watch_, awake_until_ - start_) || is_on_ladder(next, 2);
    }

    // Of the last sleep, once they are all known.
    void note_losses(std::int64_t losses) {
        if (have_made_way(losses)) lengthen_watch();
    }

    // The most that a sleep has left in lasting blocks that no site has.
    [[nodiscard]] std::int64_t missed_bytes() const { return missed_bytes_; }

    // Of the last sleep.
    [[nodiscard]] bool was_as_expected() const { return sleep_.fall <= leeway() && !sleep_.has_climbed; }

    // The bytes that the steady sites have gained in the last sleep.
    [[nodiscard]] double growth() const { return sleep_.growth; }

    // Ends a sleep, or starts the watch again.
    void interrupt() {
        if (std::exchange(is_asleep_, false)) {
            const double most_gain = sleep_.growth + leeway() + harmless_gain();
            seen_ = {.most_expected = sleep_.base + static_cast<std::int64_t>(most_gain)};
            swing_ -= swing_ / 4;
        }
        start_ = step_;
    }

    // For steps whose totals say nothing about the job.
    void forget_totals() {
        interrupt();
        seen_ = {};
    }

    // What a trial leaves behind is allocated only once, so the hooks wait for the end of another as long.
    void note_trial() {
        stay_awake(step_ + with_margin(step_ - std::exchange(trial_step_, step_)));
        interrupt();
    }

    // In place of falling asleep.
    void put_off() {
        stay_awake(with_margin(step_));
        forget_totals();
    }

    // The process has gained so much that no site has.
    void note_unexplained(std::int64_t bytes) {
        await_next(bytes, step_);
        interrupt();
    }

    // In a step. A fast loop can fill the machine far below the limit.
    [[nodiscard]] double harmless_growth() const {
        const double seconds = static_cast<double>(step_time_) / second;
        return std::min(static_cast<double>(limits_.per_step) / 16,
                        static_cast<double>(limits_.per_second) / 4 * seconds);
    }

private:
    static constexpr std::int64_t warm_up_steps = 32;
    static constexpr std::int64_t shortest_watch = 10;
    static constexpr std::int64_t usual_sleep = 256;
    static constexpr Nanoseconds sleep_time = 4 * second;  // Waking takes milliseconds in a large heap.
    static constexpr double most_of_rate = 1.25;

    struct Seen {
        std::int64_t most_expected = INT64_MAX;  // At the end of the sleep before.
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

    // Since that step the total has stayed below this, give or take its swing.
    struct Plateau {
        std::int64_t level = 0;
        std::int64_t first_step = 0;
    };

    struct Sleep {
        std::int64_t base = 0;
        double rate = 0;
        double growth = 0;
        double highest_gain = 0;
        double fall = 0;
        std::int64_t length = 0;
        bool has_climbed = false;
    };

    static std::int64_t with_margin(std::int64_t steps) { return steps + steps / 4; }

    void follow_plateau(std::int64_t total) {
        if (total > plateau_.level + tolerance || total < plateau_.level - tolerance - swing_)
            plateau_ = {total, step_};
    }

    void note(std::int64_t total) {
        follow_plateau(total);
        if (seen_.first_step == 0) seen_ = {seen_.most_expected, total, total, total, step_, step_};
        const std::int64_t rise = total - seen_.high;
        const std::int64_t gap = std::max<std::int64_t>(step_ - std::exchange(seen_.last_step, step_), 1);
        if (rise > tolerance && rise / gap > seen_.lump / seen_.lump_steps) {
            seen_.lump = rise;
            seen_.lump_steps = gap;
            seen_.lump_step = step_;
        }
        seen_.high = std::max(seen_.high, total);
        seen_.last = total;
    }

    // Beyond what even growth brings.
    [[nodiscard]] std::int64_t size_of_lump() const {
        const std::int64_t others = seen_.last_step - seen_.first_step - seen_.lump_steps;
        if (others < seen_.lump_steps) return 0;  // The totals are too few to tell.
        const std::int64_t usual = (seen_.high - seen_.first - seen_.lump) / others * seen_.lump_steps;
        return std::min(seen_.lump - 2 * usual, seen_.last - seen_.first);
    }

    [[nodiscard]] double harmless_gain() const { return harmless_growth() * static_cast<double>(steps()); }

    // A short watch of a service does not see how much its open requests vary.
    [[nodiscard]] std::int64_t least_swing() const {
        return limits_.per_step * std::min<std::int64_t>(4 * millisecond / step_time_, 32);
    }

    // A leak at the limit outgrows it within a few dozen steps, or in a fast loop within milliseconds.
    [[nodiscard]] std::int64_t widest_swing() const {
        return limits_.per_step *
               std::max(std::clamp<std::int64_t>(step_ / 20, 32, 64), 16 * millisecond / step_time_);
    }

    [[nodiscard]] double noise() const { return static_cast<double>(tolerance + swing_) + 2 * sleep_.rate; }

    // How far the total may stray in a sleep.
    [[nodiscard]] double leeway() const { return noise() + sleep_.growth / 16; }

    // The sites share a shortfall alike, though one may be a leak and another a cache that is swept. Near the
    // limit, that could change the verdict.
    [[nodiscard]] bool is_diluted(double gain, double foreseen) const {
        const double limits = sleep_.rate / static_cast<double>(limits_.per_step);
        const double shortfall = foreseen - gain - tolerance - 2 * sleep_.rate;
        return limits > 0.5 && shortfall > foreseen / (limits < 4 ? 16 : 4);
    }

    // If the total has not fallen as much, untraced blocks have taken their place, as in a ring buffer.
    [[nodiscard]] bool have_made_way(std::int64_t losses) const {
        return static_cast<double>(losses) > leeway() + 2 * sleep_.fall;
    }

    // Only the proxies can tell whether it was the steady sites that fell. If so, a buffer has been emptied,
    // and the next time should be seen: a leak may share its sites.
    void end_with_fall() {
        if (2 * sleep_.rate > static_cast<double>(limits_.per_step) &&
            sleep_.fall > std::max(sleep_.growth / 2, 32 * sleep_.rate))
            await_next(static_cast<std::int64_t>(sleep_.fall), step_);
        forget_totals();
    }

    void lengthen_watch() { least_watch_ = std::max(std::min(4 * least_watch_, step_), shortest_watch); }

    // It may come once in each epoch, of which one has passed. If the next takes very long, they are no leak.
    void await_next(std::int64_t lump, std::int64_t step) {
        const double steps = static_cast<double>(lump) / (harmless_growth() + 1e-6);
        stay_awake(step + static_cast<std::int64_t>(std::min(steps, static_cast<double>(with_margin(step)))));
    }

    void stay_awake(std::int64_t until) { awake_until_ = std::max(awake_until_, until); }

    GrowthLimits limits_;
    Seen seen_;
    Plateau plateau_;
    Sleep sleep_;
    std::int64_t step_ = 0;
    std::int64_t start_ = 0;
    std::int64_t trial_step_ = 0;
    std::int64_t least_watch_ = shortest_watch;
    std::int64_t awake_until_ = 2 * warm_up_steps;
    std::int64_t missed_bytes_ = 0;
    std::int64_t swing_ = 0;  // How far the total falls from its highs.
    Nanoseconds started_at_ = 0;
    Nanoseconds step_time_ = second;
    bool is_asleep_ = false;
};

}  // namespace stepleak::shim

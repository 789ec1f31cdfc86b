#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "catch.hpp"
#include "recorder/sleep_schedule.hpp"

using namespace stepleak::shim;

namespace {

constexpr std::int64_t level = 100'000'000;

// Whether the hooks sleep in each step, from 0. Steady sites keep `rate` bytes in a step.
template <typename Total>
std::vector<bool> play(int steps, Total total, double rate = 0, Nanoseconds step_time = 50 * millisecond) {
    SleepSchedule schedule{GrowthLimits{}};
    std::vector<bool> asleep;
    for (int step = 0; step < steps; ++step) {
        asleep.push_back(schedule.is_asleep());
        if (schedule.is_asleep()) {
            schedule.sleep_on(level + total(step), 0);
        } else if (schedule.watch(level + total(step), (step + 1) * step_time)) {
            schedule.fall_asleep(rate);
        }
    }
    return asleep;
}

double share(const std::vector<bool>& asleep, int first, int last) {
    return static_cast<double>(std::count(asleep.begin() + first, asleep.begin() + last, true)) /
           (last - first);
}

int longest_sleep(const std::vector<bool>& asleep) {
    int longest = 0;
    int length = 0;
    for (const bool one : asleep) longest = std::max(longest, length = one ? length + 1 : 0);
    return longest;
}

}  // namespace

TEST_CASE("A flat loop is watched for its first steps, and then now and again") {
    const auto asleep = play(10'000, [](int) { return 0; });
    CHECK(share(asleep, 0, 64) == 0);
    CHECK(share(asleep, 100, 200) > 0.85);
    CHECK(share(asleep, 1000, 10'000) > 0.95);
    CHECK(longest_sleep(asleep) == 256);
}

TEST_CASE("A fast loop sleeps for seconds, but never for longer than it has run") {
    const auto flat = [](int) { return 0; };
    CHECK(longest_sleep(play(1'000'000, flat, 0, millisecond / 10)) == 40'000);
    CHECK(longest_sleep(play(4000, flat, 0, millisecond / 10)) <= 2000);
}

TEST_CASE("Even growth sleeps, with the noise of a real job") {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
    const auto total = [&](int step) {
        return step * 40'000L + static_cast<std::int64_t>(random() % 40'000);
    };
    CHECK(share(play(5000, total, 40'000), 1000, 5000) > 0.9);
}

TEST_CASE("A cache that is swept now and then does not pass for growth") {
    const auto cache = [](int step) { return step % 128 * 350L; };
    CHECK(share(play(5000, cache, 350, 3 * millisecond), 1000, 5000) > 0.95);
}

TEST_CASE("Growth that begins below an earlier level is believed once it has woken the hooks") {
    SleepSchedule schedule{GrowthLimits{}};
    int refuted = 0;
    for (int step = 0; step < 3000; ++step) {
        const std::int64_t total = level + (step < 1000 ? 0 : (step - 1000) * 100L - 100'000);
        if (schedule.is_asleep()) {
            schedule.sleep_on(total, 0);
        } else if (schedule.watch(total, (step + 1) * 50 * millisecond)) {
            refuted += step > 1000 && schedule.refutes(100) ? 1 : 0;
            schedule.fall_asleep(step < 1000 ? 0 : 100);
        }
    }
    CHECK(refuted <= 1);
}

TEST_CASE("A leak at the limit wakes the hooks within a few steps, wherever it starts") {
    for (int start = 5000; start < 5300; start += 7) {
        const auto asleep = play(start + 60, [&](int step) { return std::max(step - start, 0) * 4096L; });
        CHECK(share(asleep, start, start + 45) < 0.3);
    }
}

TEST_CASE("After one lump that it has missed, a schedule is awake for those of the next epochs") {
    const auto asleep = play(9500, [](int step) { return step / 1000 * 10'000'000L; });
    CHECK(asleep[1000]);
    for (int step = 2000; step < 9500; step += 1000) CHECK_FALSE(asleep[step]);
}

TEST_CASE("A single lump delays sleep only for as long as another would matter") {
    const auto asleep = play(10'000, [](int step) { return step < 5000 ? 0 : 100'000; });
    CHECK(share(asleep, 5001, 5050) == 0);
    CHECK(share(asleep, 5500, 10'000) > 0.9);
}

TEST_CASE("Swings that would hide a leak keep the hooks awake") {
    CHECK(share(play(5000, [](int step) { return step % 4 * 1'000'000; }), 0, 5000) == 0);
}

TEST_CASE("A watch asks for few totals, and ends on time with no others") {
    SleepSchedule schedule{GrowthLimits{}};
    int asked = 0;
    int step = 0;
    for (bool is_over = false; !is_over && step < 1000;) {
        const bool asks = schedule.watch_needs_next_total();
        asked += asks ? 1 : 0;
        is_over = schedule.watch(asks ? std::optional(level) : std::nullopt, ++step * millisecond);
    }
    CHECK(step == 64);
    CHECK(asked <= 12);
}

TEST_CASE("In a sleep an estimate asks for a total only above what has been counted or expected") {
    SleepSchedule schedule{GrowthLimits{}};
    for (int step = 1; !schedule.watch(level, step * millisecond / 10);) ++step;
    schedule.fall_asleep(0);
    CHECK_FALSE(schedule.is_new_high(level + 10'000));
    CHECK(schedule.is_new_high(level + 40'000));
    schedule.sleep_on(level + 40'000, 0);
    REQUIRE(schedule.is_asleep());
    CHECK_FALSE(schedule.is_new_high(level + 50'000));
    CHECK(schedule.is_new_high(level + 60'000));
}

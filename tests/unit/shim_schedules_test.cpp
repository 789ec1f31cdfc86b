#include <cstdint>

#include "base/budget.hpp"
#include "catch.hpp"
#include "recorder/light_steps.hpp"
#include "recorder/ticks.hpp"

using namespace stepleak::shim;

namespace {

// How many of so many steps are light.
int count_light(int steps, Nanoseconds step_time) {
    LightSteps light;
    int count = 0;
    for (int step = 1; step <= steps; ++step) {
        const bool is_light = light.allow(step, step * step_time);
        light.note_routine_snapshot();
        if (!is_light) light.note_full_snapshot(step * step_time);
        count += is_light ? 1 : 0;
    }
    return count;
}

}  // namespace

TEST_CASE("Only the later steps of a fast loop are light") {
    CHECK(count_light(256, millisecond) == 0);
    CHECK(count_light(10'000, 16 * millisecond) == 0);
    CHECK(count_light(10'000, millisecond) > 8500);
    CHECK(count_light(10'000, millisecond) < 10'000 - 10'000 / 16);
}

TEST_CASE("One stall does not use up a steady budget, and lasting cost does") {
    SteadyBudget budget(millisecond, 500);
    budget.spend(second, second + millisecond / 100);
    budget.spend(2 * second, 2 * second + 50 * millisecond);
    CHECK(budget.allows(3 * second));
    budget.spend(3 * second, 3 * second + 50 * millisecond);
    CHECK_FALSE(budget.allows(10 * second));
}

TEST_CASE("Ticks slow down to one a second, and wait for a step that takes four times as long as the last") {
    TickSchedule ticks(0);
    CHECK(ticks.due_at() == 20 * millisecond);
    while (ticks.due_at() < 100 * second) ticks.note_tick(ticks.due_at());
    ticks.note_tick(101 * second);
    CHECK(ticks.due_at() == 102 * second);
    ticks.note_step(110 * second);
    ticks.postpone(5 * second);
    ticks.note_step(125 * second);
    CHECK(ticks.due_at() == 165 * second);
}

#include "recorder/sleep.hpp"

#include <array>

#include "base/options.hpp"
#include "ledger/host.hpp"
#include "ledger/steady_growth.hpp"
#include "recorder/sleep_schedule.hpp"

namespace stepleak::shim {
namespace {

// A block that has lived through so many steps is a survivor.
constexpr std::int64_t young_steps = 2;

// Where survivors die at more than this part of their making, they turn over, as in a ring buffer.
constexpr std::int64_t part_that_turns_over = 4;

// Guarded by the lock.
struct State {
    SleepSchedule schedule{GrowthLimits{}};
    std::array<std::uint32_t, young_steps + 1> births{};  // The first of the next step, and of those before.
    std::uint32_t first_birth = 0;                        // Of the watch, but for its first step.
    std::int64_t dead_survivors = 0;                      // When that step ended, or the sleep began.
    std::int64_t bytes_of_proxies = 0;
    std::size_t sites = 0;
    bool has_proxies = false;
    bool has_slept = false;  // Up to this watch.
};

constinit State state;
constinit SteadyGrowth steady_growth;

void fall_asleep(const Locked& locked, const SmallBlocks& blocks) {
    std::int64_t bytes = steady_growth.choose_proxies(locked, {state.first_birth, state.births.back()});
    if ((blocks.dead_survivors - state.dead_survivors) * part_that_turns_over > bytes) bytes = 0;
    state.bytes_of_proxies = bytes;
    state.dead_survivors = blocks.dead_survivors;
    state.sites = sites(locked).size();
    state.has_proxies = state.has_slept = true;
    state.schedule.fall_asleep(static_cast<double>(bytes) /
                               static_cast<double>(state.schedule.steps() - 1 - young_steps));
}

// Survivors that died in a sleep have most likely made way for untraced ones.
bool has_lost_survivors(const SmallBlocks& blocks) {
    return blocks.dead_survivors - state.dead_survivors >
           SleepSchedule::tolerance + static_cast<std::int64_t>(state.schedule.growth()) / 16;
}

void watch(const Locked& locked, const SmallBlocks& blocks, bool is_calm, Nanoseconds now) {
    const bool is_over = state.schedule.watch(blocks.live, now);
    if (state.schedule.steps() == 1) {
        if (std::exchange(state.has_slept, false) && has_lost_survivors(blocks))
            state.schedule.lengthen_watch();
        state.first_birth = state.births.front();
        state.dead_survivors = blocks.dead_survivors;
    }
    if (is_over && is_calm) fall_asleep(locked, blocks);
}

void follow_schedule(const Locked& locked) {
    hooks_may_go = state.schedule.is_asleep() && state.schedule.steps() >= young_steps;
    if (state.schedule.is_asleep() || !std::exchange(state.has_proxies, false)) return;
    steady_growth.hand_over_to_proxies(locked);
    if (callers.coverage() == Coverage::asleep) callers.set_coverage(Coverage::selective);
}

// A new site shows that the job does something new.
void sleep_on(const Locked& locked, const SmallBlocks& blocks, bool is_calm) {
    state.schedule.sleep_on(blocks.live);
    if (state.bytes_of_proxies > 0)
        steady_growth.charge(locked, state.schedule.growth() / static_cast<double>(state.bytes_of_proxies));
    if (!is_calm || sites(locked).size() != state.sites || has_lost_survivors(blocks))
        state.schedule.interrupt();
    follow_schedule(locked);
}

}  // namespace

// A process that was attached to counts its blocks in the hooks.
void end_step_of_sleep(const Locked& locked, bool is_calm, Nanoseconds now) {
    if (options.exact || is_attached) return;
    state.births = {sites(locked).snapshots() + 2, state.births[0], state.births[1]};
    if (state.schedule.is_asleep()) return sleep_on(locked, small_blocks(locked), is_calm);
    watch(locked, small_blocks(locked), is_calm, now);
}

bool is_asleep(const Locked& /*locked*/) { return state.schedule.is_asleep(); }

void wake(const Locked& locked) {
    state.schedule.interrupt();
    follow_schedule(locked);
}

void wake_for_own_work(const Locked& locked) {
    state.schedule.forget_totals();
    follow_schedule(locked);
}

void wake_for_trial(const Locked& locked) {
    state.schedule.note_trial();
    follow_schedule(locked);
}

void wake_for_unexplained(const Locked& locked, std::int64_t bytes) {
    state.schedule.note_unexplained(bytes);
    follow_schedule(locked);
}

void restart_sleep(const Locked& /*locked*/) {
    state = {.schedule = SleepSchedule(options.limits)};
    steady_growth.release();
    hooks_may_go = false;
}

}  // namespace stepleak::shim

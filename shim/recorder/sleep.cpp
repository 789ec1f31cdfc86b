#include "recorder/sleep.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/budget.hpp"
#include "base/options.hpp"
#include "cpython/interpreter.hpp"
#include "cpython/spares.hpp"
#include "ledger/host.hpp"
#include "ledger/steady_growth.hpp"
#include "recorder/sleep_schedule.hpp"

namespace stepleak::shim {
namespace {

// A block that has lived through so many steps is a survivor.
constexpr std::int64_t young_steps = 2;

constexpr std::int64_t steps_between_estimates = 4;

// Guarded by the lock.
struct State {
    SleepSchedule schedule{GrowthLimits{}};
    std::array<std::uint32_t, young_steps + 1> births{};  // The first of the next step, and of those before.
    std::int64_t bytes_of_proxies = 0;
    std::size_t sites = 0;
    int steps_with_late_deaths = 0;
    SteadyBudget estimate_budget{millisecond, 500};
    SteadyBudget total_budget{20 * millisecond, 200};
    bool affords_total = true;
    bool has_new_high = false;
    bool has_slept = false;  // Up to this watch.
};

constinit State state;
constinit SteadyGrowth steady_growth;
constinit Relaxed<std::uint32_t> step_count{};

// The analyzer takes these off a site's growth, and could not do so with a charge for more of them.
void find_traced_spares(const Locked& locked, Map<bool>& traced) {
    Scoped<Vector<Spare>> spares;
    if (!holds_gil() || !list_python_spares(spares)) return;
    for (const Spare& spare : spares) {
        if (host_blocks.find(locked, spare.block) != nullptr && traced.find_or_add(spare.block) == nullptr)
            return;
    }
}

void fall_asleep(const Locked& locked) {
    Scoped<Map<bool>> spares;
    find_traced_spares(locked, spares);
    const SteadyGrowth::Bytes bytes =
        steady_growth.choose_proxies(locked, {losses.born_before, state.births.back()}, spares);
    const auto steps = static_cast<double>(state.schedule.steps() - 1 - young_steps);
    const double rate = static_cast<double>(bytes.all) / steps;
    // A graph finds native blocks only through pointers in traced ones, so a chain of them must have no gap.
    if (!state.schedule.refutes(rate) && 4 * bytes.native > bytes.all &&
        static_cast<double>(bytes.native) / steps > state.schedule.harmless_growth())
        return state.schedule.put_off();
    state.bytes_of_proxies = bytes.all;
    losses.restart(losses.born_before);
    state.sites = sites(locked).size();
    state.has_slept = true;
    state.schedule.fall_asleep(rate);
}

// Python's blocks that died in a sleep are found only after it. The watch's first step is left for that.
void watch(const Locked& locked, bool is_calm, Nanoseconds now) {
    const bool is_over = state.schedule.watch(bytes_of_small_blocks(locked), now);
    if (state.schedule.steps() == 1) {
        if (std::exchange(state.has_slept, false)) state.schedule.note_losses(losses.bytes);
        losses.restart(state.births.front());
    }
    if (is_over && is_calm) fall_asleep(locked);
}

void follow_schedule(const Locked& locked) {
    hooks_may_go = state.schedule.is_asleep() && state.schedule.steps() >= young_steps;
    if (state.schedule.is_asleep()) return;
    steady_growth.hand_over_to_proxies(locked);
    if (callers.coverage() == Coverage::asleep) callers.set_coverage(Coverage::selective);
}

bool has_new_sites(const Locked& locked) { return sites(locked).size() != state.sites; }

void sleep_on(const Locked& locked, bool is_calm) {
    state.schedule.sleep_on(bytes_of_small_blocks(locked), losses.bytes);
    if (state.bytes_of_proxies > 0)
        steady_growth.charge(locked, state.schedule.growth() / static_cast<double>(state.bytes_of_proxies));
    if (!is_calm || has_new_sites(locked)) state.schedule.interrupt();
    follow_schedule(locked);
}

// Between totals, an estimate tells when the next is worth its time.
void look_for_new_high(const Locked& locked, Nanoseconds now) {
    if (state.schedule.steps() % steps_between_estimates != 0 || !state.estimate_budget.allows(now)) return;
    const Nanoseconds start = monotonic_time();
    const std::int64_t uncounted = gain_of_python_pools != nullptr ? gain_of_python_pools(locked) : 0;
    state.has_new_high = state.schedule.is_new_high(estimate_small_blocks(locked) + uncounted);
    state.estimate_budget.spend(start, monotonic_time());
}

}  // namespace

// A process that was attached to counts its blocks in the hooks.
void end_step_of_sleep(const Locked& locked, bool is_calm, Nanoseconds now) {
    if (options.exact || is_attached) return;
    step_count.add(1);
    state.births = {sites(locked).snapshots() + 2, state.births[0], state.births[1]};
    constexpr int steps_to_settle = 48;
    state.steps_with_late_deaths =
        is_asleep(locked) ? steps_to_settle : std::max(state.steps_with_late_deaths - 1, 0);
    state.has_new_high = false;
    if (!is_asleep(locked)) return watch(locked, is_calm, now);
    sleep_on(locked, is_calm);
    if (is_asleep(locked) && !bytes_of_small_blocks(locked)) look_for_new_high(locked, now);
}

bool sleep_needs_total(const Locked& locked) {
    return state.affords_total &&
           (is_asleep(locked) ? state.has_new_high : state.schedule.watch_needs_next_total());
}

void pay_for_total(const Locked& locked, Nanoseconds start) {
    if (sleep_needs_total(locked)) state.total_budget.spend(start, monotonic_time());
    state.affords_total = state.total_budget.allows(start);
}

bool is_asleep(const Locked& /*locked*/) { return state.schedule.is_asleep(); }

bool follows_calm_sleep(const Locked& /*locked*/) {
    return state.has_slept && !state.schedule.is_asleep() && state.schedule.was_as_expected();
}

bool sees_deaths_late(const Locked& /*locked*/) { return state.steps_with_late_deaths > 0; }

std::int64_t most_missed_in_a_sleep(const Locked& /*locked*/) { return state.schedule.missed_bytes(); }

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

void wake_if_total_has_climbed(const Locked& locked) {
    const std::optional total = bytes_of_small_blocks(locked);
    if (total && is_asleep(locked) && state.schedule.is_above_expected(*total)) wake(locked);
}

void wake_if_sites_are_new(const Locked& locked) {
    if (is_asleep(locked) && has_new_sites(locked)) wake(locked);
}

void wake_at_new_site(const Inside& inside) {
    if (callers.coverage() != Coverage::asleep) return;
    if (const Locked locked; locked) wake_if_sites_are_new(locked);
    if (hooks_must_return()) adjust_hooks(inside);
}

void wake_at_surge(const Inside& inside, std::int64_t bytes) {
    if (const Locked locked; locked && is_asleep(locked)) wake_for_unexplained(locked, bytes);
    if (hooks_must_return()) adjust_hooks(inside);
}

void watch_for_surge(const Inside& inside, const ThreadRecord& record) {
    constexpr std::int64_t least_surge = 2 << 20;
    struct Start {
        std::uint32_t step;
        std::int64_t bytes;
    };
    [[gnu::tls_model("initial-exec")]] static constinit thread_local Start start{};
    if (callers.coverage() != Coverage::asleep) return;
    if (start.step != step_count.get()) start = {step_count.get(), record.untraced_bytes.get()};
    if (const std::int64_t gain = record.untraced_bytes.get() - start.bytes; gain > least_surge)
        wake_at_surge(inside, gain);
}

void restart_sleep(const Locked& /*locked*/) {
    state = {.schedule = SleepSchedule(options.limits)};
    steady_growth.release();
    hooks_may_go = false;
}

}  // namespace stepleak::shim

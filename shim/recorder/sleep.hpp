// Lets the hooks on small blocks sleep while a loop does what it has done before. Larger blocks and arrays
// are traced all the same. docs/architecture.md says what a sleep can miss, and what makes up for that.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/guards.hpp"
#include "base/system.hpp"
#include "ledger/callers.hpp"

namespace stepleak::shim {

// Call it at each step that ends a period, once its sources have settled. A sleep can begin only if
// `is_calm`.
void end_step_of_sleep(const Locked&, bool is_calm, Nanoseconds now);

bool is_asleep(const Locked&);

// Whether the coming step should count all small blocks.
bool sleep_needs_total(const Locked&);

// Call it at a step of any kind, as soon as its sources have settled. `start` is when they began.
void pay_for_total(const Locked&, Nanoseconds start);

// The source of Python's pools sets this. It gives at least their gain since they were counted, and is quick.
inline std::int64_t (*gain_of_python_pools)(const Locked&) = nullptr;

// For the step after a sleep in which the total did as expected.
bool follows_calm_sleep(const Locked&);

// In a sleep and for a while after it, sites fall at once by what has died bit by bit.
bool sees_deaths_late(const Locked&);

std::int64_t most_missed_in_a_sleep(const Locked&);

// Each of these ends a sleep, or else puts the next one off. Call adjust_hooks soon after.
void wake(const Locked&);
void wake_for_own_work(const Locked&);  // The shim makes the job allocate.
void wake_for_trial(const Locked&);
void wake_for_unexplained(const Locked&, std::int64_t bytes);

// For a snapshot between steps.
void wake_if_total_has_climbed(const Locked&);

// A new site shows that the job does something new.
void wake_if_sites_are_new(const Locked&);

// For hooks, in the middle of a step and without the lock. The first is for a block that has got a site, and
// the second for a gain of small blocks that was not expected.
void wake_at_new_site(const Inside&);
void wake_at_surge(const Inside&, std::int64_t bytes);

// Call it now and then on a thread that takes small blocks from malloc.
void watch_for_surge(const Inside&, const ThreadRecord& record);

void restart_sleep(const Locked&);

// True once a sleep has lasted so long that the young blocks from before it have been seen to go.
inline constinit std::atomic<bool> hooks_may_go{false};

// A source that can take its hooks out sets both. The function follows `hooks_may_go` if this thread can.
inline constinit std::atomic<bool> hooks_are_out{false};
inline void (*move_hooks)(const Inside&) = nullptr;

// They stay out after a sleep until a thread with the GIL comes by.
inline bool misses_small_blocks() {
    return callers.coverage() == Coverage::asleep || hooks_are_out.load(std::memory_order_relaxed);
}

inline bool hooks_must_return() {
    return hooks_are_out.load(std::memory_order_relaxed) && !hooks_may_go.load(std::memory_order_relaxed);
}

// Without the lock.
inline void adjust_hooks(const Inside& inside) {
    if (hooks_are_out.load(std::memory_order_relaxed) != hooks_may_go.load(std::memory_order_relaxed) &&
        move_hooks != nullptr)
        move_hooks(inside);
}

}  // namespace stepleak::shim

// The shim has no thread, so its hooks look at the clock. They then take the snapshots by time, answer
// requests from outside, and notice when the main loop rests.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "base/system.hpp"

namespace stepleak::shim {

// Takes a snapshot if none was taken for a while.
void poll_clock(const Inside&);

// Hooks on small blocks call this instead, at each multiple of the constant in their thread's allocations.
inline constexpr std::int64_t allocations_per_poll = 256;
void poll_clock_now_and_then(const Inside&);

// The agent sets this. The interpreter calls it once the main loop has rested for several steps' time.
inline int (*on_rest)(void*) = nullptr;

// Has the interpreter call on its main thread, with the GIL, to bring the hooks back and take a wanted graph.
void call_back();

// The recorder calls these.
void restart_polling(const Locked&, bool is_just_forked, Nanoseconds now);
void put_off_tick(const Locked&, Nanoseconds now);                         // After a snapshot by time,
void put_off_tick_for_step(const Locked&, bool is_turn, Nanoseconds now);  // and after a step.
void postpone_polling(const Locked&, Nanoseconds pause);
void stop_ticks(const Locked&);

}  // namespace stepleak::shim

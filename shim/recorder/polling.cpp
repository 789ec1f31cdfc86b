#include "recorder/polling.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/options.hpp"
#include "cpython/interpreter.hpp"
#include "recorder/recorder.hpp"
#include "recorder/requests.hpp"
#include "recorder/rests.hpp"
#include "recorder/sleep.hpp"
#include "recorder/ticks.hpp"

namespace stepleak::shim {
namespace {

// Guarded by the lock.
struct State {
    TickSchedule ticks{0};
    RestSchedule rests{0};
    bool has_ticks = true;
};

constinit State state;
constinit Requests requests;
constinit std::atomic<Nanoseconds> next_poll{0};
constinit std::atomic<bool> idle_call_is_pending{false};

void update_next_poll() {
    next_poll = std::min(
        {state.has_ticks ? state.ticks.due_at() : INT64_MAX, requests.due_at(), state.rests.due_at()});
}

int catch_up_when_idle(void* /*context*/) {
    idle_call_is_pending = false;
    if (const Inside inside; inside) adjust_hooks(inside);
    // In a second interpreter no graph may be possible, and asking again from here would starve it.
    if (wants_graph() && holds_gil()) reach_boundary({Boundary::request});
    return 0;
}

void poll_clock_at(const Inside& inside, Nanoseconds now) {
    poll_interpreter_start(inside);
    if (now < next_poll.load(std::memory_order_relaxed)) [[likely]]
        return;
    // A child of vfork would use up records that only its parent can write.
    if (!owns_tables()) return;
    poll_sources(inside);
    bool needs_interpreter = false;
    bool has_begun_to_rest = false;
    if (const Locked locked; locked) {
        has_begun_to_rest = state.rests.begins(now);
        wake_if_sites_are_new(locked);
        if (requests.has_new(locked, now)) {
            needs_interpreter = is_python_running();
            if (needs_interpreter) {
                add_graph_to_next_boundary();
            } else {
                take_snapshot(locked, {Boundary::request});
            }
        }
        if (now >= state.ticks.due_at() && state.has_ticks) {
            take_snapshot(locked, {Boundary::time});
            needs_interpreter = wants_graph();
        }
        update_next_poll();
    }
    if (hooks_must_return()) adjust_hooks(inside);
    if (needs_interpreter || hooks_must_return()) call_back();
    if (has_begun_to_rest && on_rest != nullptr && is_python_running())
        py.Py_AddPendingCall(on_rest, nullptr);
}

}  // namespace

void poll_clock(const Inside& inside) { poll_clock_at(inside, coarse_time()); }

// A thread that allocates rarely polls more often, by skipping ahead in its count.
void poll_clock_now_and_then(const Inside& inside) {
    ThreadRecord* record = claim_thread_record();
    if (record == nullptr) return;
    // The default mode traces few blocks, and a program that has slowed down may have only those.
    const std::int64_t since_multiple = record->allocations.get() % allocations_per_poll;
    if (since_multiple != 0 && options.exact) return;
    const Nanoseconds now = coarse_time();
    const bool is_slow = now - std::exchange(this_thread.last_poll, now) > 10 * millisecond;
    this_thread.poll_gap = is_slow ? 1 : std::min(2 * this_thread.poll_gap, allocations_per_poll);
    record->allocations.add((2 * allocations_per_poll - since_multiple - this_thread.poll_gap) %
                            allocations_per_poll);
    watch_for_surge(inside, *record);
    poll_clock_at(inside, now);
}

void call_back() {
    // The call may have run, and cleared the flag, before this thread learns that it was queued.
    if (idle_call_is_pending.exchange(true)) return;
    if (!is_python_running() || py.Py_AddPendingCall(catch_up_when_idle, nullptr) != 0)
        idle_call_is_pending = false;
}

void restart_polling(const Locked& locked, bool is_just_forked, Nanoseconds now) {
    idle_call_is_pending = false;
    state = {TickSchedule(now), RestSchedule(now)};
    requests.restart(locked, is_just_forked, now);
    update_next_poll();
}

void put_off_tick(const Locked& /*locked*/, Nanoseconds now) {
    state.ticks.note_tick(now);
    update_next_poll();
}

void put_off_tick_for_step(const Locked& /*locked*/, bool is_turn, Nanoseconds now) {
    state.ticks.note_step(now);
    if (is_turn) state.rests.note_turn(now);
    update_next_poll();
}

void postpone_polling(const Locked& /*locked*/, Nanoseconds pause) {
    state.ticks.postpone(pause);
    state.rests.postpone(pause);
    update_next_poll();
}

void stop_ticks(const Locked& /*locked*/) {
    state.has_ticks = false;
    update_next_poll();
}

}  // namespace stepleak::shim

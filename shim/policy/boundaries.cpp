#include "policy/boundaries.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/options.hpp"
#include "base/text.hpp"
#include "dump/dump.hpp"
#include "dump/usage.hpp"
#include "hooks/cuda/cuda.hpp"
#include "hooks/thread_stacks.hpp"
#include "policy/recorder.hpp"
#include "python/allocator.hpp"
#include "python/graph/graph.hpp"
#include "python/interpreter.hpp"

namespace stepleak::shim {
namespace {

constexpr Nanoseconds time_between_looks_for_requests = 500 * millisecond;

constinit Recorder recorder;
constinit TimeBudget slow_gauge_budget{20 * millisecond, 2000};
constinit std::atomic<bool> measuring{false};

constinit std::atomic<Nanoseconds> next_poll{0};
constinit std::atomic<bool> graph_is_wanted{false};
constinit std::atomic<bool> idle_call_is_pending{false};
constinit Nanoseconds next_look_for_requests = 0;
constinit Nanoseconds last_request = 0;

// `stepleak snapshot` asks by touching a file in the dump. This is its modification time, or 0.
Nanoseconds time_of_request() {
    static constinit PathText path;
    if (path.view().empty()) path << options().directory << '/' << format::request_file;
    struct stat status{};
    system_call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, 0);
    return status.st_mtim.tv_sec * second + status.st_mtim.tv_nsec;
}

bool has_new_request(const Locked& /*locked*/, Nanoseconds now) {
    if (now < next_look_for_requests) return false;
    next_look_for_requests = now + time_between_looks_for_requests;
    const Nanoseconds request = time_of_request();
    return std::exchange(last_request, request) != request && request != 0;
}

void follow_recorder(const Locked& /*locked*/) {
    if (recorder.take_due_graph()) graph_is_wanted = true;
    next_poll = std::min(recorder.next_tick(), next_look_for_requests);
}

void measure_gauges(const Inside& inside, bool forced) {
    if (measuring.exchange(true)) return;
    slow_gauge_budget.run_if(forced, [&inside] { measure_slow_gauges(inside); });
    measuring = false;
    refresh_device_gauges(inside, forced);
}

void take_wanted_graph(const Inside& inside, std::uint32_t sequence) {
    if (!graph_is_wanted || !holds_gil() || !graph_is_wanted.exchange(false)) return;
    const Nanoseconds start = monotonic_time();
    take_graph(inside, sequence);
    if (const Locked locked; locked) {
        flush_dump(locked);
        recorder.note_graph(locked, start, monotonic_time());
        follow_recorder(locked);
    }
}

int take_graph_when_idle(void* /*context*/) {
    idle_call_is_pending = false;
    // In a second interpreter no graph may be possible, and asking again from here would starve it.
    if (graph_is_wanted && holds_gil()) reach_boundary({Boundary::request});
    return 0;
}

void call_back_for_graph() {
    // The call may have run, and cleared the flag, before this thread learns that it was queued.
    if (!idle_call_is_pending.exchange(true) && !call_when_python_is_idle(take_graph_when_idle))
        idle_call_is_pending = false;
}

void poll_clock_at(const Inside& inside, Nanoseconds now) {
    poll_interpreter_start(inside);
    if (now < next_poll.load(std::memory_order_relaxed)) [[likely]]
        return;
    // A child of vfork would use up records that only its parent can write.
    if (!owns_tables()) return;
    bool needs_interpreter = false;
    if (const Locked locked; locked) {
        if (has_new_request(locked, now)) {
            needs_interpreter = graph_is_wanted = is_python_running();
            if (!needs_interpreter) take_snapshot(locked, {Boundary::request});
        }
        if (now >= recorder.next_tick()) {
            take_snapshot(locked, {Boundary::time});
            needs_interpreter = graph_is_wanted;
        }
        follow_recorder(locked);
    }
    if (needs_interpreter) call_back_for_graph();
}

}  // namespace

std::uint32_t take_snapshot(const Locked& locked, const Occasion& occasion) {
    std::uint32_t sequence = 0;
    run_on_side_stack(locked, [&] {
        settle_thread_stacks(locked, occasion.boundary);
        sequence = recorder.take_snapshot(locked, occasion);
    });
    follow_recorder(locked);
    return sequence;
}

std::uint32_t reach_boundary(const Occasion& occasion) {
    const Boundary boundary = occasion.boundary;
    if (holds_gil()) rewrap_python_allocators_if_dropped();
    const Inside inside;
    if (!inside) return 0;
    measure_gauges(inside, boundary == Boundary::exit || boundary == Boundary::request);
    std::uint32_t sequence = 0;
    if (const Locked locked; locked) {
        const bool program_goes_on = boundary == Boundary::exit && is_python_embedded();
        sequence = take_snapshot(locked, program_goes_on ? Occasion{Boundary::request} : occasion);
        if (boundary == Boundary::explicit_trial) recorder.note_trial(locked);
        follow_recorder(locked);
        if (boundary == Boundary::exit) graph_is_wanted = recorder.takes_graph_at_exit(graph_is_wanted);
    }
    if (sequence != 0) take_wanted_graph(inside, sequence);
    if (boundary == Boundary::exit) {
        stop_reading_python();
    } else if (graph_is_wanted) {
        call_back_for_graph();
    }
    return sequence;
}

void reach_step(std::string_view kind) {
    if (const StepKindId id = step_kinds.find(kind); id != StepKindId::none)
        reach_boundary({Boundary::step, {}, id});
}

void confirm_trial(std::uint32_t sequence, std::string_view what) {
    const Inside inside;
    const Locked locked;
    if (!inside || !locked) return;
    Scoped<Payload> payload;
    write_record(locked, format::Record::trial, payload.number(sequence).text(what));
    flush_dump(locked);
    recorder.note_trial(locked);
    follow_recorder(locked);
}

void add_graph_to_next_boundary() { graph_is_wanted = true; }

void request_graph() {
    graph_is_wanted = true;
    call_back_for_graph();
}

void poll_clock(const Inside& inside) { poll_clock_at(inside, coarse_time()); }

// A thread that allocates rarely polls more often, by skipping ahead in its count.
void poll_clock_now_and_then(const Inside& inside) {
    ThreadRecord* record = claim_thread_record();
    if (record == nullptr) return;
    // The default mode traces few blocks, and a program that has slowed down may have only those.
    const std::int64_t since_multiple = record->allocations.get() % allocations_per_poll;
    if (since_multiple != 0 && options().exact) return;
    const Nanoseconds now = coarse_time();
    const bool is_slow = now - std::exchange(this_thread.last_poll, now) > 10 * millisecond;
    this_thread.poll_gap = is_slow ? 1 : std::min(2 * this_thread.poll_gap, allocations_per_poll);
    record->allocations.add((2 * allocations_per_poll - since_multiple - this_thread.poll_gap) %
                            allocations_per_poll);
    poll_clock_at(inside, now);
}

void note_import() {
    if (const Locked locked; locked) recorder.note_import(locked);
}

void start_policy(const Locked& locked, format::Origin origin) {
    measuring = graph_is_wanted = idle_call_is_pending = false;
    if (origin == format::Origin::exec) last_request = time_of_request();
    next_look_for_requests = monotonic_time() + time_between_looks_for_requests;
    recorder.start(locked, origin);
    follow_recorder(locked);
}

void finish_recording(int status) {
    if (!owns_tables()) return;
    const Inside inside;
    const Locked locked;
    if (!inside || !locked) return;
    take_snapshot(locked, {Boundary::exit});
    run_on_side_stack(locked, [&] {
        Scoped<Payload> payload;
        write_processor_times(locked);
        if (has_waited_for_children()) report_if_folder_is_closed(locked);
        write_record(locked, format::Record::end, payload.number(status + 1));
        flush_dump(locked);
    });
    tracking = false;
}

}  // namespace stepleak::shim

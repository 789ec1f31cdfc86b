#include "recorder/recorder.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/options.hpp"
#include "ledger/arrays.hpp"
#include "ledger/current_site.hpp"
#include "ledger/host.hpp"
#include "objects/graph.hpp"
#include "objects/lost_references.hpp"
#include "recorder/audits.hpp"
#include "recorder/graph_schedule.hpp"
#include "recorder/light_steps.hpp"
#include "recorder/polling.hpp"
#include "recorder/sleep.hpp"

namespace stepleak::shim {
namespace {

// The sizes that the default mode aims to keep its tables under. Set-up and compilation have only clock
// ticks, and get less, so that there is room left for the sites of the loop.
constexpr std::size_t site_allowance_in_steps = 144 << 10;
constexpr std::size_t site_allowance_in_ticks = 48 << 10;
constexpr std::size_t block_allowance = 192 << 10;
constexpr std::size_t fewest_new_sites = 512;

// Modules load in bursts, whose allocations are many, deep and of no interest.
constexpr int imports_in_a_burst = 8;
constexpr Nanoseconds quiet_after_imports = 500 * millisecond;
constexpr Nanoseconds longest_import = 10 * second;

// Each of a pool worker's first tasks gets a snapshot, and later ones only so often.
constexpr std::int64_t first_tasks = 64;
constexpr Nanoseconds time_between_tasks = 10 * millisecond;
constexpr std::uint32_t first_workers = 8;
constexpr Nanoseconds life_of_lasting_worker = 2 * second;

enum class Detail : std::uint8_t { full, light };

// Guarded by the lock. A forked child starts with a new one.
struct State {
    std::array<std::uint64_t, format::boundary_count> snapshots_by_boundary{};
    std::array<std::uint64_t, max_kinds> snapshots_by_step_kind{};
    AuditSchedule audits;
    GraphSchedule graphs{GrowthLimits{}};
    TimeBudget peak_budget{50 * millisecond, 400};
    TimeBudget names_budget{0, 400};
    LightSteps light_steps;
    Nanoseconds started_at = 0;
    Nanoseconds last_import_at = 0;
    GrowingGaps calls_in_rest;
    std::int64_t tasks = 0;
    Nanoseconds last_task_at = 0;
    std::int64_t ticks_since_step = 0;
    std::int64_t calls_since_step = 0;
    int recent_imports = 0;
    bool starting_up = false;
    bool has_stepped = false;
    bool has_declared_steps = false;
    bool auditing = false;
    bool has_slept = false;  // Since the last snapshot.
    bool graph_follows_audit = false;
    decltype(format::StepKind::priority) last_priority = 0;
    bool has_exited = false;
};

constinit State state;
constinit GrowthSinceGraph growth;
constinit std::atomic<std::uint32_t> forks{0};
constinit std::uint32_t place_among_forks = 0;  // From 1, among its parent's.
constinit std::span<const Source* const> all_sources;

constinit std::atomic<bool> graph_is_wanted{false};

template <typename Member, typename... Arguments>
void tell_sources(Member Source::* member, const Arguments&... arguments) {
    for (const Source* source : all_sources) {
        if (source->*member != nullptr) (source->*member)(arguments...);
    }
}

bool has_python() { return python_layout.minor_version != 0; }

// Once a job marks its own steps, steps of other kinds no longer count. Where kinds take turns, as a request
// and its model's call do, only the higher one counts.
bool ends_period(const Occasion& occasion) {
    if (occasion.boundary != Boundary::step) return occasion.boundary == Boundary::time && !state.starting_up;
    const bool is_declared = step_kinds[occasion.step_kind].role == format::StepRole::declared;
    state.has_declared_steps |= is_declared;
    const auto priority = step_kinds[occasion.step_kind].priority;
    return std::exchange(state.last_priority, priority) <= priority &&
           (is_declared || !state.has_declared_steps);
}

// A forked worker's graph covers all that its parent has. Of a series of short-lived ones, a few stand for
// all.
bool may_take_graphs(Nanoseconds now) {
    return state.tasks == 0 || place_among_forks <= first_workers || std::has_single_bit(place_among_forks) ||
           now - state.started_at > life_of_lasting_worker;
}

// A graph tells a loop's variables from lasting ones by their age, so the period before it is audited.
void schedule_graph(const Locked& locked, Boundary boundary, Nanoseconds now) {
    const SiteTable& table = sites(locked);
    growth.note_changes(table);
    growth.note_unseen_rise(most_missed_in_a_sleep(locked));
    growth.end_period(table, !sees_deaths_late(locked));
    const bool is_due =
        may_take_graphs(now) &&
        state.graphs.is_due_after_period(growth.total(), boundary == Boundary::step, options.exact, now);
    const bool can_wait =
        growth.total().left_behind == 0 && (callers.coverage() == Coverage::selective || is_asleep(locked));
    if (std::exchange(state.graph_follows_audit, false) || (is_due && !can_wait)) {
        graph_is_wanted = true;
    } else if (is_due) {
        state.graph_follows_audit = true;
        state.audits.request(1);
    }
}

void end_period(const Locked& locked, Boundary boundary, Nanoseconds now) {
    if (boundary == Boundary::step && !std::exchange(state.has_stepped, true)) {
        state.audits = {};
        state.audits.request(AuditSchedule::first_steps);
        state.graphs.note_first_step();
    }
    // Until the first step, growth is imports and set-up as long as modules keep loading.
    if (has_python() && (state.has_stepped || state.recent_imports <= imports_in_a_burst))
        schedule_graph(locked, boundary, now);
    callers.start_period(sites(locked).snapshots() + 2, state.audits.is_searching());
    if (state.graph_follows_audit && is_asleep(locked)) wake(locked);
    if (follows_calm_sleep(locked)) state.audits.note_calm_sleep();
    state.auditing = !is_asleep(locked) && state.audits.end_period(bytes_of_muted_callers(locked));
}

void choose_coverage(const Locked& locked, Boundary boundary, Nanoseconds now) {
    // One module can take long to load. Yet a job may also do all its work inside an import.
    const bool imports_are_over =
        now - state.last_import_at >
        (boundary == Boundary::time && is_importing(locked) ? longest_import : quiet_after_imports);
    if (boundary == Boundary::time ? imports_are_over : boundary != Boundary::request)
        state.starting_up = false;
    if (boundary != Boundary::time || imports_are_over) state.recent_imports = 0;

    Coverage coverage = state.auditing || graph::needs_audit(locked) ? Coverage::all : Coverage::selective;
    if (state.starting_up || state.recent_imports > imports_in_a_burst) coverage = Coverage::none;
    if (options.exact) coverage = Coverage::all;
    if (is_asleep(locked)) coverage = Coverage::asleep;
    callers.set_coverage(state.has_exited ? Coverage::none : coverage);
    state.has_slept = misses_small_blocks();

    const std::size_t allowance =
        boundary == Boundary::time ? site_allowance_in_ticks : site_allowance_in_steps;
    // New code objects bring new keys to the same few sites.
    if (sites(locked).key_count() > allowance / 2 && sites(locked).size() < sites(locked).key_count() / 4)
        sites(locked).forget_keys();
    const std::size_t sites_left = allowance - std::min(sites(locked).key_count(), allowance);
    new_sites_left = std::max(sites_left / 4, fewest_new_sites);
    callers.set_pressure(std::min<unsigned>(2 * (host_blocks.size(locked) / block_allowance), 8));
}

std::uint64_t& count_of(const Occasion& occasion) {
    if (occasion.boundary == Boundary::step)
        return state.snapshots_by_step_kind[static_cast<std::size_t>(occasion.step_kind)];
    return state.snapshots_by_boundary[static_cast<std::size_t>(occasion.boundary)];
}

// A loop that only waits, as for its data, has ticks too, and may have one call that passes for an
// evaluation.
void follow_with_sleep(const Locked& locked, const Occasion& occasion, bool is_period, Nanoseconds now) {
    constexpr int most_ticks = 16;
    constexpr int most_calls = 2;
    const bool is_call =
        occasion.boundary == Boundary::step && step_kinds[occasion.step_kind].role == format::StepRole::phase;
    const bool is_step = occasion.boundary == Boundary::step && !is_call;
    state.ticks_since_step = is_step ? 0 : state.ticks_since_step + (is_call ? 0 : 1);
    state.calls_since_step = is_step ? 0 : state.calls_since_step + (is_call ? 1 : 0);
    if (graph::needs_audit(locked)) {
        wake_for_own_work(locked);
    } else if (state.ticks_since_step > most_ticks || state.calls_since_step > most_calls ||
               state.audits.is_searching() || callers.coverage() == Coverage::none) {
        wake(locked);
    } else if (state.ticks_since_step > 1) {
        wake_if_total_has_climbed(locked);
    }
    if (is_step && is_period)
        end_step_of_sleep(locked, !state.auditing && !state.graph_follows_audit && !graph_is_wanted, now);
}

void describe_snapshot(const Locked& locked, std::uint32_t sequence, Boundary boundary,
                       std::uint64_t number) {
    tell_sources(&Source::describe, locked, sequence, boundary, number);
    if (!state.starting_up || !is_routine(boundary)) {
        state.peak_budget.run_if(!is_routine(boundary), [&] { write_peaks(locked, !is_routine(boundary)); });
        // The ladder keeps a process that is killed from lacking many.
        state.names_budget.run_if(!is_routine(boundary) || (number >= 8 && is_on_ladder(number, 1)),
                                  [&] { write_function_names(locked); });
    }
    flush_dump(locked);
}

void note_time_of_step(const Locked& locked, const Occasion& occasion, Nanoseconds now) {
    const bool is_turn = step_kinds[occasion.step_kind].role == format::StepRole::loop;
    put_off_tick_for_step(locked, is_turn, now);
    if (is_turn) state.calls_in_rest = {};
}

std::uint32_t record_snapshot(const Locked& locked, const Occasion& occasion, Detail detail,
                              Nanoseconds now) {
    const Boundary boundary = occasion.boundary;
    const std::uint64_t number = ++count_of(occasion);
    const Coverage coverage = state.has_slept ? Coverage::asleep : callers.coverage();
    state.has_exited = boundary == Boundary::exit;
    if (is_routine(boundary)) {
        state.light_steps.note_routine_snapshot();
    } else {
        state.light_steps.start_over();
        wake(locked);
    }
    if (detail == Detail::full) {
        settle_untraced_heap(locked);
        tell_sources(&Source::settle, locked, boundary);
    }
    if (boundary == Boundary::step) pay_for_total(locked, now);
    const bool is_period = ends_period(occasion);
    if (state.has_stepped && !is_period) growth.note_changes(sites(locked));
    if (is_period) end_period(locked, boundary, now);
    // A step that is followed is slow, and takes in ticks of the clock.
    if ((is_period && (boundary == Boundary::step || !state.has_stepped)) || state.has_exited)
        graph::review_followed_objects(locked, state.has_exited);
    if (is_routine(boundary)) follow_with_sleep(locked, occasion, is_period, now);
    if (is_period && state.has_slept) growth.note_changes(sites(locked));  // Those of its charge.

    const std::uint32_t sequence = write_snapshot(locked, occasion, number, coverage);
    if (detail == Detail::full) {
        describe_snapshot(locked, sequence, boundary, number);
        now = monotonic_time();
        state.light_steps.note_full_snapshot(now);
    } else {
        ++Pacing::steps_passed_over;
        state.light_steps.flush_if_cheap(now, [&] { flush_dump(locked); });
    }
    choose_coverage(locked, boundary, now);
    if (boundary == Boundary::time) put_off_tick(locked, now);
    if (is_period && boundary == Boundary::step) note_time_of_step(locked, occasion, now);
    if (state.has_exited) stop_ticks(locked);
    return sequence;
}

void note_trial(const Locked& locked) {
    wake_for_trial(locked);
    state.audits.request(2);
    std::int64_t bytes = 0;
    for (const PoolTotal& total : sites(locked).totals()) bytes += total.bytes;
    if (has_python() && state.graphs.is_due_in_trial(bytes, monotonic_time())) graph_is_wanted = true;
}

bool takes_graph_now() { return graph_is_wanted && holds_gil() && graph_is_wanted.exchange(false); }

void take_graph(const Inside& inside, std::uint32_t sequence) {
    const Nanoseconds start = monotonic_time();
    wake_hooks(inside);
    graph::take_graph(inside, sequence);
    const Locked locked;
    if (!locked) return;
    flush_dump(locked);
    const Nanoseconds end = monotonic_time();
    state.graphs.note_graph(start, end);
    growth.note_graph();
    postpone_polling(locked, end - start);
}

// The course of one step needs its end.
bool can_be_light(const Locked& locked, const Occasion& occasion, Nanoseconds now) {
    return state.light_steps.allow(count_of(occasion) + 1, now) && !graph_is_wanted &&
           array_looks.followed == PoolId::none && !state.has_exited && !sleep_needs_total(locked);
}

// False if the step needs a full snapshot. Calls in a rest can be many and short, so most are only counted.
bool records_step_quickly(const Occasion& occasion) {
    const Inside inside;
    if (!inside) return true;
    if (const Locked locked; locked) {
        if (step_kinds[occasion.step_kind].role == format::StepRole::phase) {
            if (state.calls_in_rest.is_due()) return false;
            ++count_of(occasion);
            return true;
        }
        const Nanoseconds now = monotonic_time();
        if (!can_be_light(locked, occasion, now)) return false;
        run_on_side_stack(locked, [&] { record_snapshot(locked, occasion, Detail::light, now); });
    }
    adjust_hooks(inside);
    return true;
}

void decide_on_last_graph(const Locked& /*locked*/) {
    if (!may_take_graphs(monotonic_time())) return;
    const bool was_due = graph_is_wanted || state.graph_follows_audit;
    graph_is_wanted =
        (was_due && state.graphs.can_afford(monotonic_time())) || state.graphs.is_due_at_exit(growth.total());
}

std::uint32_t record_boundary(const Occasion& occasion, bool& has_taken_graph) {
    const Boundary boundary = occasion.boundary;
    const Inside inside;
    if (!inside) return 0;
    if (!is_routine(boundary)) wake_hooks(inside);
    tell_sources(&Source::measure, inside, boundary == Boundary::exit || boundary == Boundary::request);
    std::uint32_t sequence = 0;
    if (const Locked locked; locked) {
        const bool program_goes_on = boundary == Boundary::exit && python_is_embedded;
        sequence = take_snapshot(locked, program_goes_on ? Occasion{Boundary::request} : occasion);
        if (boundary == Boundary::explicit_trial) note_trial(locked);
        if (boundary == Boundary::exit) decide_on_last_graph(locked);
    }
    has_taken_graph = sequence != 0 && takes_graph_now();
    if (has_taken_graph) take_graph(inside, sequence);
    adjust_hooks(inside);
    if (boundary != Boundary::exit && (graph_is_wanted || hooks_must_return())) call_back();
    return sequence;
}

}  // namespace

std::uint32_t take_snapshot(const Locked& locked, const Occasion& occasion) {
    std::uint32_t sequence = 0;
    if (!state.has_exited)
        run_on_side_stack(
            locked, [&] { sequence = record_snapshot(locked, occasion, Detail::full, monotonic_time()); });
    return sequence;
}

std::uint32_t reach_boundary(const Occasion& occasion) {
    bool has_taken_graph = false;
    const std::uint32_t sequence = record_boundary(occasion, has_taken_graph);
    if (sequence != 0) tell_sources(&Source::follow_up, sequence, occasion);
    if (occasion.boundary == Boundary::exit) {
        if (const Inside inside; inside) stop_reading_python();
    }
    graph::stop_following_if_displaced();
    if (has_taken_graph && occasion.boundary != Boundary::exit) graph::start_following();
    return sequence;
}

void reach_step(std::string_view kind) {
    const Occasion occasion{Boundary::step, {}, step_kinds.find(kind)};
    if (occasion.step_kind != StepKindId::none && !records_step_quickly(occasion)) reach_boundary(occasion);
}

// To the analyzer, a task's snapshot is one by time: it places the worker on its parent's steps.
void reach_task() {
    if (const Inside inside; inside) {
        const Locked locked;
        const Nanoseconds now = monotonic_time();
        if (!locked || (++state.tasks > first_tasks && now - state.last_task_at < time_between_tasks)) return;
        state.last_task_at = now;
        if (state.tasks == 1) {
            state.starting_up = false;
            state.recent_imports = 0;
            state.audits.request(AuditSchedule::first_steps);
        }
    }
    reach_boundary({Boundary::time});
}

void confirm_trial(std::uint32_t sequence, std::string_view what) {
    const Inside inside;
    const Locked locked;
    if (!inside || !locked) return;
    Scoped<Payload> payload;
    write_record(locked, format::Record::trial, payload.number(sequence).text(what));
    flush_dump(locked);
    note_trial(locked);
}

void add_graph_to_next_boundary() { graph_is_wanted = true; }

bool has_graphs_of(const Locked& /*locked*/, SiteId site) { return growth.is_covered(site); }

void request_graph() {
    graph_is_wanted = true;
    call_back();
}

void look_closely_at_next_steps(const Locked& /*locked*/) { state.light_steps.start_over(); }

void ask_for_full_snapshot(const Locked& /*locked*/) { state.light_steps.make_next_full(); }

void wake_hooks(const Inside& inside) {
    if (const Locked locked; locked) wake(locked);
    adjust_hooks(inside);
}

bool wants_graph() { return graph_is_wanted; }

void poll_sources(const Inside& inside) {
    tell_sources(&Source::poll, inside);
    if (holds_gil()) tell_sources(&Source::measure_at_tick, inside);
}

void note_fork() { ++forks; }

void note_import() {
    if (const Inside inside; inside) wake_hooks(inside);
    const Locked locked;
    if (!locked || (++state.recent_imports <= imports_in_a_burst && !state.starting_up)) return;
    state.last_import_at = monotonic_time();
    if (!options.exact) callers.set_coverage(Coverage::none);
}

void start_recorder(const Locked& locked, bool is_just_forked, std::span<const Source* const> sources) {
    all_sources = sources;
    tell_sources(&Source::start);
    graph_is_wanted = false;
    place_among_forks = forks.exchange(0);
    growth.restart();
    graph::reset_following();
    state = {};
    state.graphs = GraphSchedule(options.limits);
    state.started_at = state.last_import_at = monotonic_time();
    restart_sleep(locked);
    restart_polling(locked, is_just_forked, state.started_at);
    state.starting_up = has_python();
    if (is_just_forked || is_attached) state.last_import_at -= quiet_after_imports / 2;
    choose_coverage(locked, Boundary::request, state.started_at);
    state.has_slept = false;
}

void take_last_graph() {
    if (const Inside inside; inside) {
        if (const Locked locked; locked) decide_on_last_graph(locked);
    }
    if (bool has_taken_graph = false; graph_is_wanted) record_boundary({Boundary::request}, has_taken_graph);
}

void finish_recording(int status) {
    if (const Inside inside; inside) finish_recording(inside, status);
}

void finish_recording(const Inside& /*inside*/, int status) {
    if (!owns_tables()) return;
    const Locked locked;
    if (!locked) return;
    take_snapshot(locked, {Boundary::exit});
    run_on_side_stack(locked, [&] {
        Scoped<Payload> payload;
        tell_sources(&Source::finish, locked);
        write_record(locked, format::Record::end, payload.number(status + 1));
        flush_dump(locked);
    });
    if (status < 0) close_dump(locked);  // That tells `stepleak attach` that it has let go.
    tracking = false;
}

}  // namespace stepleak::shim

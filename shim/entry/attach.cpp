#include "entry/attach.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <atomic>
#include <utility>

#include "agent/agent.hpp"
#include "base/fixed_text.hpp"
#include "base/options.hpp"
#include "base/symbols.hpp"
#include "cpython/interpreter.hpp"
#include "entry/interpreter.hpp"
#include "entry/process.hpp"
#include "entry/visits.hpp"
#include "imports/imports.hpp"
#include "imports/redirect.hpp"
#include "ledger/new_blocks.hpp"
#include "sources/other_process.hpp"
#include "sources/sources.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

using attach::Answer;

// For the interpreter to take its last object graph. Its main thread may be waiting for others.
constexpr Nanoseconds time_to_answer = 1500 * millisecond;

// The thread that may begin or end a recording, or change the imports. No hook waits for its turn.
constinit std::atomic<const ThreadState*> in_charge{nullptr};

class Turn {
public:
    Turn() {
        const ThreadState* nobody = nullptr;
        is_taken_ = in_charge.compare_exchange_strong(nobody, &this_thread);
    }
    ~Turn() {
        if (is_taken_) in_charge = nullptr;
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    explicit operator bool() const { return is_taken_; }

private:
    bool is_taken_ = false;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_paused = false;

// Guarded by the turn.
constinit PathText lease;
constinit bool is_prepared = false;
constinit bool sees_malloc = false;
constinit bool is_bound = false;
constinit bool has_sent_for_last_graph = false;

constinit std::atomic<bool> has_past{false};
constinit std::atomic<std::uint32_t> recordings{0};
constinit std::atomic<Nanoseconds> leaving_since{0};
constinit std::atomic<bool> is_taking_last_graph{false};

// The recordings that the interpreter's allocators and the agent serve, or 0. They change with the GIL.
constinit std::atomic<std::uint32_t> joined{0};
constinit std::atomic<std::uint32_t> with_agent{0};

// The kernel unlocks the file if `stepleak attach` is killed.
bool is_lease_held() {
    const long file = system_call(SYS_openat, AT_FDCWD, lease.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0) return file == -EMFILE || file == -ENFILE || file == -EINTR || file == -ENOMEM;
    const bool is_free = system_call(SYS_flock, file, LOCK_SH | LOCK_NB) == 0;
    system_call(SYS_close, file);
    if (is_free) system_call(SYS_unlinkat, AT_FDCWD, lease.c_str(), 0);
    return !is_free;
}

void bind_new_libraries(const Turn& /*turn*/) {
    bind_imports_to_hooks();
    if (!has_redirection_failed()) return;
    report_problem(format::Severity::blind,
                   "some of its calls are not seen, because the system refused to change its import tables; "
                   "start the job with `stepleak run` instead");
}

// Nearly every dlopen is followed by a dlsym, and then by the first call into the new library.
void bind_before_lookup() {
    const Inside inside;
    if (!inside || !owns_tables()) return;
    if (const Turn turn; turn && is_bound) bind_new_libraries(turn);
}

void forget_blocks(const Locked& locked) {
    if (!is_attached) return;
    empty_ledger(locked);
    new_blocks.clear();
    earlier_bytes_freed = 0;
    forget_new_python_blocks(locked);
}

void catch_up_with_gil();

void let_go(const Turn& /*turn*/, const Inside& inside) {
    finish_recording(inside, -1);
    tracking = false;
    if (!std::exchange(is_bound, false)) return;
    before_lookup = nullptr;
    restore_imports();
    if (joined != 0) request_visit(catch_up_with_gil);
}

void take_leave() {
    if (is_taking_last_graph.exchange(true)) return;
    run_agent(let_agent_go);
    take_last_graph();
    if (const Inside inside; inside) {
        if (const Turn turn; turn) let_go(turn, inside);
    }
    is_taking_last_graph = false;
}

// Brings the interpreter in line with the recording. Other threads run meanwhile, and may end that.
void catch_up_with_gil() {
    const std::uint32_t recording = recordings;
    const bool is_new = tracking && joined.exchange(recording) != recording;
    if (is_new) join_running_interpreter();
    if (tracking && leaving_since == 0) {
        if (is_new) run_agent(forget_agents_last_recording);
        run_agent([] { with_agent = bring_agent_up_to_date() ? joined.load() : 0; });
    }
    if (is_new && has_past) {
        add_graph_to_next_boundary();
        reach_boundary({Boundary::request});
    }
    if (tracking && leaving_since != 0) take_leave();
    if (tracking || joined.exchange(0) == 0) return;
    get_python_state = nullptr;
    unwrap_python_allocators();
    run_agent(let_agent_go);
}

void poll(const Inside& inside) {
    if (!is_attached) return;
    const Turn turn;
    if (!turn || !is_bound) return;
    const Nanoseconds now = monotonic_time();
    if (leaving_since == 0 && !is_lease_held()) leaving_since = now;
    if (leaving_since == 0) bind_new_libraries(turn);
    const bool is_visited =
        (leaving_since != 0 || with_agent != recordings) && request_visit(catch_up_with_gil);
    if (leaving_since != 0 && !is_taking_last_graph && (!is_visited || now - leaving_since > time_to_answer))
        let_go(turn, inside);
}

// A fork's pages are its parent's, however long ago it was made.
format::Origin own_origin(const Locked& locked) {
    const std::optional facts = read_facts(locked, static_cast<int>(system_call(SYS_getpid)));
    if (!facts || !facts->is_plain_fork) return format::Origin::exec;
    note_inherited_blocks(locked, false);
    return format::Origin::fork;
}

void begin(const Turn& turn, const attach::Request& request) {
    remember_standard_error();
    take_options(request);
    lease.clear() << options.directory << '/' << attach::lease_prefix << options.run;
    if (!std::exchange(is_prepared, true)) {
        sees_malloc = start_hooks();
        prepare_to_track();
    }
    has_past = request.has_past;
    leaving_since = 0;
    has_sent_for_last_graph = false;
    tracking = true;
    const Inside inside;
    format::Origin origin{};
    if (const Locked locked; locked) {
        forget_blocks(locked);
        forget_rules_of_unloaded_modules(locked);
        origin = own_origin(locked);
    }
    start_recording(inside, origin, sees_malloc);
    if (const Locked locked; locked) take_snapshot(locked, {Boundary::request});
    if (!tracking) return;
    ++recordings;
    is_bound = true;
    before_lookup = bind_before_lookup;
    bind_new_libraries(turn);
    redirect_driver_pointers(inside);
    if (request_visit(catch_up_with_gil)) visit_from_own_thread_if_need_be();
}

// Whether a thread of the shim's own may still take the last graph, and then let go.
bool awaits_last_graph(const Turn& /*turn*/, const Inside& /*inside*/) {
    if (!tracking) return false;
    if (has_sent_for_last_graph) return monotonic_time() - leaving_since < time_to_answer;
    leaving_since = monotonic_time();
    has_sent_for_last_graph = request_visit(catch_up_with_gil) && visit_from_own_thread_if_need_be();
    return has_sent_for_last_graph;
}

Answer answer(const attach::Request& request) {
    if (!is_attached) return Answer::preloaded;
    const Turn turn;
    if (!turn || this_thread.inside || this_thread.holds_lock || is_taking_last_graph) return Answer::busy;
    if (!is_prepared && has_sanitizer()) return Answer::sanitized;
    const bool is_same_run = options.run == request.run.data();
    if (request.command == attach::Command::let_go) {
        if (is_same_run && awaits_last_graph(turn, Inside())) return Answer::busy;
        if (is_same_run) let_go(turn, Inside());
        return Answer::done;
    }
    if (!is_same_run) {
        if (tracking && is_lease_held()) return Answer::taken;
        let_go(turn, Inside());
        begin(turn, request);
    } else if (const Inside inside; inside) {
        // A forked child, or one that has closed its descriptors. An open file shows that it records.
        if (const Locked locked; locked) take_snapshot(locked, {Boundary::request});
    }
    return tracking ? Answer::done : Answer::stopped;
}

}  // namespace

constinit const Source attach_source{.poll = poll, .finish = forget_blocks};

void pause_attaching() {
    constexpr int most_tries = 20'000;
    for (int tries = 0; is_attached && in_charge != &this_thread && tries < most_tries; ++tries) {
        const ThreadState* nobody = nullptr;
        has_paused = in_charge.compare_exchange_strong(nobody, &this_thread);
        if (!has_paused) sleep_for(millisecond / 10);
    }
}

void resume_attaching() {
    if (std::exchange(has_paused, false)) in_charge = nullptr;
}

void resume_attaching_in_child() {
    resume_attaching();
    is_taking_last_graph = false;
    has_past = false;
    forget_visiting_thread();
}

// It is called on a thread that `stepleak attach` has taken over, with all signals blocked. That thread may
// be anywhere in the interpreter, so this must not read its Python frames.
STEPLEAK_EXPORT unsigned long stepleak_attach_1(const attach::Request* request) {
    return static_cast<unsigned long>(answer(*request));
}

}  // namespace stepleak::shim

#include "python/interpreter.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "base/text.hpp"
#include "dump/dump.hpp"
#include "policy/boundaries.hpp"
#include "python/agent/agent.hpp"
#include "python/allocator.hpp"
#include "python/frames.hpp"
#include "python/pools.hpp"
#include "python/spares.hpp"
#include "stacks/modules.hpp"
#include "stacks/rule_cache.hpp"

namespace stepleak::shim {
namespace {

enum class Stage : std::uint8_t { absent, found, hooked, running, ended };

using AuditHook = int (*)(const char* event, void* arguments, void* context);

struct Api {
    void* (*thread_state)();
    void* (*state_with_gil)();
    int (*is_initialized)();
    int (*add_audit_hook)(AuditHook, void* context);
    int (*add_pending_call)(int (*)(void*), void* context);
    const char* (*version)();
    void (*suspend_tracing)(void* state);
    void (*resume_tracing)(void* state);
};

constinit Api api{};
constinit std::atomic<Stage> stage{Stage::absent};
constinit bool is_embedded = false;

const PythonLayout* layout_for(std::string_view version) {
    if (contains(version, "free-threading")) return nullptr;
    if (take_until(version, ".") != "3") return nullptr;
    const std::uint64_t minor = take_number(version).value_or(0);
    // Until 3.13, a build with Py_TRACE_REFS has a longer object header.
    if (minor < 13 && find_global_symbol("PyModule_Create2TraceRefs") != nullptr) return nullptr;
    for (const PythonLayout& layout : python_layouts) {
        if (static_cast<std::uint64_t>(layout.minor_version) == minor) return &layout;
    }
    return nullptr;
}

void report_unsupported(std::string_view version) {
    Text<300> message;
    message << "this build of Python " << take_until(version, " ")
            << " is not supported, so its lines, steps and small objects are not recorded;"
               " use CPython 3.10 to 3.14 with the GIL";
    report_problem(format::Severity::blind, message.view());
}

// Keeps the agent out of the job's profiles and coverage.
void run_unobserved(void (*work)()) {
    void* state = api.state_with_gil();
    api.suspend_tracing(state);
    work();
    api.resume_tracing(state);
}

void resolve_tracing_switches() {
    if (resolve_global("PyThreadState_EnterTracing", api.suspend_tracing) &&
        resolve_global("PyThreadState_LeaveTracing", api.resume_tracing)) {
        return;
    }
    api.suspend_tracing = [](void* state) {
        ++static_cast<int*>(state)[tracing_depth_offset_in_3_10 / sizeof(int)];
    };
    api.resume_tracing = [](void* state) {
        --static_cast<int*>(state)[tracing_depth_offset_in_3_10 / sizeof(int)];
    };
}

void report_unseen_allocator() {
    if (has_python_arenas() || !variable("PYTHONMALLOC").starts_with("mimalloc")) return;
    report_problem(
        format::Severity::blind,
        "Python's objects are not recorded, because they come from its own mimalloc; unset PYTHONMALLOC");
}

void start_running() {
    stage = Stage::running;
    // Only the first thread's state is known to last until shutdown.
    if (!is_embedded) this_thread.main_python_state = address_of(api.thread_state());
    get_python_state = api.thread_state;
    wrap_python_allocators();
    report_unseen_allocator();
    find_python_spares();
    run_unobserved(start_agent);
}

int on_audit_event(const char* event, void* /*arguments*/, void* /*context*/) {
    // The job's every id() and open() comes through here.
    if (event[0] != 'i' && event[0] != 'c') return 0;
    const bool is_import = std::strcmp(event, "import") == 0;
    if (stage == Stage::hooked && tracking) {
        const bool runs_main = std::string_view(event).starts_with("cpython.run_");
        if (runs_main || (is_import && is_embedded && api.is_initialized() != 0)) start_running();
    }
    if (stage != Stage::running) return 0;
    if (is_import) {
        note_import();
        if (tracking) run_unobserved(notice_import);
    } else if (std::strcmp(event, "cpython._PySys_ClearAuditHooks") == 0) {
        stop_reading_python();
    }
    return 0;
}

bool is_python_program() {
    std::array<char, 1024> path{};
    const long size = system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path.data(), path.size());
    return size <= 0 || last_piece({path.data(), static_cast<std::size_t>(size)}, "/").starts_with("python");
}

}  // namespace

void find_interpreter() {
    if (!resolve_global("Py_GetVersion", api.version)) return;
    const std::string_view version = api.version();
    const PythonLayout* layout = layout_for(version);
    if (layout == nullptr || !resolve_global("PyGILState_GetThisThreadState", api.thread_state) ||
        !(resolve_global("PyThreadState_GetUnchecked", api.state_with_gil) ||
          resolve_global("_PyThreadState_UncheckedGet", api.state_with_gil)) ||
        !resolve_global("Py_IsInitialized", api.is_initialized) ||
        !resolve_global("PySys_AddAuditHook", api.add_audit_hook) ||
        !resolve_global("Py_AddPendingCall", api.add_pending_call)) {
        report_unsupported(version);
        return;
    }
    python_layout = *layout;
    resolve_tracing_switches();
    is_embedded = !is_python_program();
    // A program with the interpreter linked into it keeps its frames.
    const AddressRange interpreter = range_of_module_at(reinterpret_cast<std::uintptr_t>(api.version));
    if (!is_embedded || !interpreter.contains(getauxval(AT_PHDR))) hide_interpreter_frames(interpreter);
    watch_python_arenas();
    stage = Stage::found;
}

int python_minor_version() { return python_layout.minor_version; }

// Adding the hook any earlier would allocate its record before -X dev has replaced the allocator, which
// then aborts on freeing it.
void poll_interpreter_start(const Inside& /*inside*/) {
    if (stage.load(std::memory_order_relaxed) != Stage::found || api.thread_state() == nullptr) return;
    Stage expected = Stage::found;
    if (api.state_with_gil() != nullptr && stage.compare_exchange_strong(expected, Stage::hooked)) {
        api.add_audit_hook(on_audit_event, nullptr);
    }
}

bool is_python_running() { return stage == Stage::running && api.is_initialized() != 0; }

bool is_python_embedded() { return is_embedded; }

bool holds_gil() {
    return is_python_running() && api.state_with_gil() != nullptr &&
           api.state_with_gil() == api.thread_state();
}

bool call_when_python_is_idle(int (*work)(void*)) {
    return is_python_running() && api.add_pending_call(work, nullptr) == 0;
}

void stop_reading_python() {
    if (stage == Stage::running) stage = Stage::ended;
    get_python_state = nullptr;
    this_thread.main_python_state = 0;
    const Nanoseconds deadline = monotonic_time() + 2 * second;
    for (const ThreadRecord* record = first_thread_record(); record != nullptr; record = record->next) {
        while (record->reads_python && monotonic_time() < deadline) system_call(SYS_sched_yield);
    }
}

}  // namespace stepleak::shim

// Follows the process: starts tracking when the shim is loaded and again in each forked child, joins the
// interpreter as it starts, and ends the recording at exit.
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "agent/agent.hpp"
#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "base/options.hpp"
#include "base/symbols.hpp"
#include "cpython/objects.hpp"
#include "cpython/spares.hpp"
#include "cpython/tracer.hpp"
#include "sources/heap.hpp"
#include "sources/sources.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

using format::Origin;
using format::Severity;

constexpr std::array sources = {&thread_source,  &child_source, &descriptor_source, &shared_file_source,
                                &python_source,  &xla_source,   &cuda_source,       &ceiling_source,
                                &copy_source,    &pool_source,  &residency_source,  &usage_source,
                                &version_source, &array_source};

constinit Next<void(int)> next_exit("_exit");
constinit Next<int(void*)> next_dlclose("dlclose");

void join_interpreter() {
    start_reading_python();
    wrap_python_allocators();
    find_python_spares();
    run_without_tracing(start_agent);
}

// A job may try again and again to import a module that is not installed.
bool has_new_modules() {
    static constinit std::atomic<std::size_t> most{0};
    const std::size_t count = field(py.PyImport_GetModuleDict(), offset::size);
    return count > most && most.exchange(count) < count;
}

int on_audit_event(const char* event, void* /*arguments*/, void* /*context*/) {
    // The job's every id() and open() comes through here.
    if (event[0] != 'i' && event[0] != 'c' && (event[0] != 's' || event[1] != 'o')) return 0;
    const bool is_import = std::strcmp(event, "import") == 0;
    if (python_stage == PythonStage::hooked && tracking) {
        const bool runs_main = std::string_view(event).starts_with("cpython.run_");
        if (runs_main || (is_import && python_is_embedded && py.Py_IsInitialized() != 0)) join_interpreter();
    }
    if (python_stage != PythonStage::running) return 0;
    if (is_import) {
        if (has_new_modules()) note_import();
        if (tracking) run_without_tracing(notice_import);
    } else if (std::strcmp(event, "socket.bind") == 0) {
        if (tracking) run_without_tracing(notice_import);  // No import need follow that of a server.
    } else if (std::strcmp(event, "cpython._PySys_ClearAuditHooks") == 0) {
        stop_reading_python();
    }
    return 0;
}

void find_interpreter() {
    const char* (*get_version)() = nullptr;
    if (!resolve("Py_GetVersion", get_version)) return;
    std::string_view version = get_version();
    if (!connect_to_interpreter(version, on_audit_event)) {
        Text<300> message;
        message << "this build of Python " << take_until(version, " ")
                << " is not supported, so its lines, steps and small objects are not recorded;"
                   " use CPython 3.10 to 3.14 with the GIL";
        return report_problem(Severity::blind, message.view());
    }
    // A program with the interpreter linked into it keeps its frames.
    const AddressRange interpreter = range_of_module_at(reinterpret_cast<Address>(get_version));
    if (!python_is_embedded || !interpreter.contains(getauxval(AT_PHDR))) interpreter_code = interpreter;
    find_tracing_functions();
    watch_python_arenas();
}

void prepare_to_fork() {
    note_fork();
    pause_rule_derivation();
}

// The child drops all tables. They describe its parent, and another thread may have been changing them.
void start_in_child() {
    if (this_thread.holds_lock || this_thread.inside) tracking = false;  // Forked by a signal handler.
    const bool tables_may_be_torn = reset_lock();
    const Inside inside;
    const Locked locked;
    if (!locked) return;
    keep_pages_mapped(tables_may_be_torn);
    reset_thread_records_after_fork();
    note_inherited_blocks(locked, !tables_may_be_torn);
    reset_ledger(locked);
    start_dump(locked, Origin::fork);
    start_recorder(locked, Origin::fork, sources);
    keep_pages_mapped(false);
}

// The shim cannot work beside a sanitizer. Asking it for the size of a block would change its report of a
// bad free, and it would report the shim's reading of the heap as the job's errors.
bool has_sanitizer() {
    constexpr std::array names = {"__asan_init", "__lsan_init", "__msan_init", "__tsan_init"};
    return std::ranges::any_of(names, find_global_symbol);
}

void stand_aside_for_sanitizer() {
    reset_lock();
    tracking = true;
    const Inside inside;
    if (const Locked locked; locked) {
        start_dump(locked, Origin::exec);
        flush_dump(locked);
    }
    stop_tracking("the program runs under a sanitizer, which owns its heap; track a build without one");
}

void start_tracking(bool sees_malloc) {
    const bool can_unwind = load_libunwind();
    shim_code = range_of_module_at(address_of(&tracking));
    reset_lock();
    tracking = true;
    const Inside inside;
    if (const Locked locked; locked) {
        declare_built_in_kinds(locked);
        start_dump(locked, Origin::exec);
    }
    if (!sees_malloc) {
        report_problem(Severity::blind,
                       "malloc does not reach stepleak, because the program or a library ahead of it "
                       "defines its own; put libstepleak.so first in LD_PRELOAD, or link the allocator "
                       "as a shared library");
    }
    if (!can_unwind) {
        report_problem(Severity::note,
                       "native stacks have one frame, because libunwind could not be loaded; "
                       "keep libstepleak.so with the files that were installed beside it");
    }
    find_interpreter();
    pthread_atfork(prepare_to_fork, resume_rule_derivation, start_in_child);
    // Registered this early, it runs after the program's handlers and all destructors.
    on_exit([](int status, void*) { finish_recording(status & 0xff); }, nullptr);
    if (const Locked locked; locked) {
        start_recorder(locked, Origin::exec, sources);
        flush_dump(locked);
    }
}

[[gnu::constructor]] void start() {
    const int saved_errno = errno;
    remember_standard_error();
    read_options();
    // First: a look-up that fails allocates its message, and must not start another look-up by that.
    const bool sees_malloc = start_malloc_hooks();
    const bool is_sanitized = has_sanitizer();
    const bool knows_block_sizes = !is_sanitized && identify_allocator();
    start_new_hooks();
    start_mmap_hooks();
    start_thread_hooks();
    start_child_hooks();
    start_descriptor_hooks();
    look_up(next_exit, next_dlclose);
    if (!options.disabled && is_sanitized) {
        stand_aside_for_sanitizer();
    } else if (!options.disabled) {
        if (!knows_block_sizes) options.exact = true;
        start_tracking(sees_malloc);
    }
    errno = saved_errno;
}

[[noreturn]] void leave(int status) {
    finish_recording(status & 0xff);
    if (auto* next = next_exit.get()) next(status);
    for (;;) system_call(SYS_exit_group, status);
}

}  // namespace

// Workers of multiprocessing leave this way, past all exit handlers.
STEPLEAK_EXPORT void _exit(int status) { leave(status); }
STEPLEAK_EXPORT void _Exit(int status) noexcept { leave(status); }

// Another library may be loaded at the same addresses. Unlike dlopen, this does not depend on its caller.
STEPLEAK_EXPORT int dlclose(void* library) noexcept {
    auto* next = next_dlclose.get();
    const int result = next != nullptr ? next(library) : 0;
    const Inside inside;
    if (const Locked locked; locked) forget_rules_of_unloaded_modules(locked);
    return result;
}

// AddressSanitizer refuses to start behind another library, lest that take its calls. The hooks pass all on.
STEPLEAK_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace stepleak::shim

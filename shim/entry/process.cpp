// Follows the process: starts tracking when the shim is preloaded and again in each forked child, and ends
// the recording at exit.
#include "entry/process.hpp"

#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "entry/attach.hpp"
#include "entry/interpreter.hpp"
#include "imports/imports.hpp"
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
                                &version_source, &array_source, &attach_source};

constinit bool knows_block_sizes = false;
constinit bool can_unwind = false;

constinit Next<void(int)> next_exit("_exit");
constinit Next<int(void*)> next_dlclose("dlclose");

void prepare_to_fork() {
    note_fork();
    pause_attaching();
    pause_rule_derivation();
}

void resume_after_fork() {
    resume_rule_derivation();
    resume_attaching();
}

// The child drops all tables. They describe its parent, and another thread may have been changing them.
void drop_tables(bool tables_may_be_torn) {
    const Locked locked;
    if (!locked) {
        // It may be attached to later.
        resume_rule_derivation();
        reset_thread_records_after_fork();
        return;
    }
    keep_pages_mapped(tables_may_be_torn);
    reset_thread_records_after_fork();
    note_inherited_blocks(locked, !tables_may_be_torn);
    reset_ledger(locked);
    start_dump(locked, Origin::fork, true);
    start_recorder(locked, true, sources);
    keep_pages_mapped(false);
}

void start_in_child() {
    if (this_thread.holds_lock || this_thread.inside) tracking = false;  // Forked by a signal handler.
    const bool tables_may_be_torn = reset_lock();
    resume_attaching_in_child();
    const Inside inside;
    drop_tables(tables_may_be_torn);
    if (inside) wake_hooks(inside);
}

void report_missing_parts(bool sees_malloc) {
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

[[gnu::constructor]] void start() {
    const int saved_errno = errno;
    is_attached = !is_preloaded();
    if (is_attached) return;
    remember_standard_error();
    read_options();
    const bool sees_malloc = start_hooks();
    if (!options.disabled && has_sanitizer()) {
        stand_aside_for_sanitizer();
    } else if (!options.disabled) {
        prepare_to_track();
        tracking = true;
        start_recording(Inside(), Origin::exec, sees_malloc);
    }
    errno = saved_errno;
}

[[noreturn]] void leave(int status) {
    finish_recording(status & 0xff);
    if (auto* next = next_exit.get()) next(status);
    for (;;) system_call(SYS_exit_group, status);
}

}  // namespace

bool has_sanitizer() {
    constexpr std::array names = {"__asan_init", "__lsan_init", "__msan_init", "__tsan_init"};
    return std::ranges::any_of(names, find_global_symbol);
}

bool start_hooks() {
    // First: a look-up that fails allocates its message, and must not start another look-up by that.
    const bool sees_malloc = start_malloc_hooks();
    knows_block_sizes = !has_sanitizer() && identify_allocator();
    start_new_hooks();
    start_mmap_hooks();
    start_thread_hooks();
    start_child_hooks();
    start_descriptor_hooks();
    look_up(next_exit, next_dlclose);
    return sees_malloc;
}

void prepare_to_track() {
    can_unwind = load_libunwind();
    shim_code = range_of_module_at(address_of(&tracking));
    reset_lock();
    pthread_atfork(prepare_to_fork, resume_after_fork, start_in_child);
    // Registered at start-up, it runs after the program's handlers and all destructors.
    on_exit([](int status, void*) { finish_recording(status & 0xff); }, nullptr);
}

void start_recording(const Inside& /*inside*/, Origin origin, bool sees_malloc) {
    static constinit bool has_recorded = false;
    if (!knows_block_sizes) options.exact = true;
    if (const Locked locked; locked) {
        declare_built_in_kinds(locked);
        start_dump(locked, origin);
    }
    // A later recording inherits the problems.
    if (!std::exchange(has_recorded, true)) {
        report_missing_parts(sees_malloc);
        find_interpreter();
    }
    if (const Locked locked; locked) {
        start_recorder(locked, false, sources);
        flush_dump(locked);
    }
}

// Workers of multiprocessing leave this way, past all exit handlers.
STEPLEAK_EXPORT void _exit(int status) { leave(status); }
STEPLEAK_EXPORT void _Exit(int status) noexcept { leave(status); }

// Another library may be loaded at the same addresses. Unlike dlopen, this does not depend on its caller.
STEPLEAK_EXPORT int dlclose(void* library) noexcept {
    auto* next = next_dlclose.get();
    const int result = next != nullptr ? next(library) : 0;
    note_unloading();
    const Inside inside;
    if (const Locked locked; locked) forget_rules_of_unloaded_modules(locked);
    return result;
}

// AddressSanitizer refuses to start behind another library, lest that take its calls. The hooks pass all on.
STEPLEAK_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace stepleak::shim

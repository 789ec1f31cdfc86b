// Starts tracking when the shim is loaded, and again in each forked child.
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/failure.hpp"
#include "base/guards.hpp"
#include "base/options.hpp"
#include "base/symbols.hpp"
#include "dump/dump.hpp"
#include "dump/writer.hpp"
#include "hooks/cuda/cuda.hpp"
#include "hooks/heap.hpp"
#include "hooks/hooks.hpp"
#include "hooks/thread_stacks.hpp"
#include "ledger/ledger.hpp"
#include "policy/boundaries.hpp"
#include "python/frames.hpp"
#include "python/interpreter.hpp"
#include "python/pools.hpp"
#include "stacks/rule_cache.hpp"

namespace stepleak::shim {
namespace {

using format::Origin;
using format::Severity;

// The child drops all tables. They describe its parent, and another thread may have been changing them.
void start_in_child() {
    if (this_thread.holds_lock || this_thread.inside) tracking = false;  // Forked by a signal handler.
    const bool tables_may_be_torn = reset_lock();
    const Inside inside;
    const Locked locked;
    if (!locked) return;
    keep_pages_mapped(tables_may_be_torn);
    reset_thread_records_after_fork();
    reset_ledger(locked);
    reset_thread_stacks();
    reset_rule_cache();
    reset_modules();
    reset_python_frames();
    reset_stack_table();
    drop_python_arenas_if_torn();
    forget_cuda_after_fork();
    start_dump(locked, Origin::fork);
    start_policy(locked, Origin::fork);
    keep_pages_mapped(false);
}

// Asking one for the size of a block would change its report of a bad free, and it would take the shim's
// reading of the heap for the job's errors.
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
    hide_own_frames();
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
    pthread_atfork(pause_rule_derivation, resume_rule_derivation, start_in_child);
    // Registered this early, it runs after the program's handlers and all destructors.
    on_exit([](int status, void*) { finish_recording(status & 0xff); }, nullptr);
    if (const Locked locked; locked) {
        start_policy(locked, Origin::exec);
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
    start_process_hooks();
    if (!options().disabled && is_sanitized) {
        stand_aside_for_sanitizer();
    } else if (!options().disabled) {
        if (!knows_block_sizes) require_exact_mode();
        start_tracking(sees_malloc);
    }
    errno = saved_errno;
}

}  // namespace
}  // namespace stepleak::shim

// AddressSanitizer refuses to start behind another library, lest that take its calls. The hooks pass all on.
STEPLEAK_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

#include "base/guards.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/failure.hpp"
#include "base/system.hpp"

// Calls work(context) with the stack pointer at `top`. Debuggers unwind through it by rbp.
extern "C" [[gnu::visibility("hidden")]] void stepleak_call_on_stack(void* context, void (*work)(void*),
                                                                     void* top);
__asm__(R"(
    .pushsection .text
    .type stepleak_call_on_stack, @function
stepleak_call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size stepleak_call_on_stack, . - stepleak_call_on_stack
    .popsection
)");

namespace stepleak::shim {
namespace {

// Longer than any object graph takes. A holder that was cancelled, suspended by a signal or left by
// longjmp never lets go, and the job must go on all the same.
constexpr Nanoseconds longest_wait = 60 * second;
constexpr Nanoseconds brief_wait = millisecond / 5;
constexpr int most_pauses = 512;

constinit long owning_process = 0;

// The job's signal handlers may run on it too.
alignas(16) constinit std::array<char, std::size_t{256} << 10> side_stack{};

}  // namespace

bool Locked::wait_for_lock(Patience patience) {
    for (int pauses = 4; pauses <= most_pauses; pauses *= 2) {
        for (int i = 0; i < pauses; ++i) __builtin_ia32_pause();
        if (!is_locked.load(std::memory_order_relaxed) && try_lock()) return true;
    }
    if (!owns_tables()) return false;  // The holder does not exist in this process.
    // Naps are counted rather than timed, since the whole process may have been stopped meanwhile.
    for (Nanoseconds waited = 0; tracking;) {
        const timespec nap{0, std::clamp<Nanoseconds>(waited / 8, 20'000, 5 * millisecond)};
        system_call(SYS_nanosleep, &nap, 0);
        if (try_lock()) return true;
        waited += nap.tv_nsec;
        if (patience == Patience::brief && waited > brief_wait) return false;
        if (waited > longest_wait) stop_tracking("a thread was stopped inside a hook and never came back");
    }
    return false;
}

bool reset_lock() {
    owning_process = system_call(SYS_getpid);
    return is_locked.exchange(false);
}

bool owns_tables() { return system_call(SYS_getpid) == owning_process; }

void run_on_side_stack(const Locked& /*locked*/, void (*work)(void*), void* context) {
    if (address_of(__builtin_frame_address(0)) - address_of(side_stack.data()) < side_stack.size()) {
        work(context);
    } else {
        stepleak_call_on_stack(context, work, side_stack.data() + side_stack.size());
    }
}

}  // namespace stepleak::shim

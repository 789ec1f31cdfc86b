#include "base/guards.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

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

enum LockState : int { unlocked, locked, contended };

// Longer than any object graph takes. A holder that was cancelled, suspended by a signal or left by
// longjmp never lets go, and the job must go on all the same.
constexpr int most_seconds_of_waiting = 60;
constexpr int spins = 200;

alignas(64) constinit std::atomic<int> lock_state{unlocked};
constinit long owning_process = 0;

// The job's signal handlers may run on it too.
alignas(16) constinit std::array<char, std::size_t{256} << 10> side_stack{};

bool try_lock() {
    int expected = unlocked;
    return lock_state.compare_exchange_strong(expected, locked, std::memory_order_acquire);
}

[[gnu::noinline]] bool wait_for_lock() {
    for (int spin = 0; spin < spins; ++spin) {
        __builtin_ia32_pause();
        if (lock_state.load(std::memory_order_relaxed) == unlocked && try_lock()) return true;
    }
    if (!owns_tables()) return false;  // The holder does not exist in this process.
    for (int seconds = 0; lock_state.exchange(contended, std::memory_order_acquire) != unlocked;) {
        const timespec one_second{1, 0};
        const long result = system_call(SYS_futex, &lock_state, FUTEX_WAIT_PRIVATE, contended, &one_second);
        if (result == -ETIMEDOUT && ++seconds == most_seconds_of_waiting) {
            stop_tracking("a thread was stopped inside a hook and never came back");
        }
        if (!tracking) return false;
    }
    return true;
}

}  // namespace

Locked::Locked() : held_(!this_thread.holds_lock && tracking.load(std::memory_order_relaxed)) {
    if (!held_) return;
    this_thread.holds_lock = true;  // First, so that a signal handler never waits for its own thread.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    held_ = try_lock() || wait_for_lock();
    this_thread.holds_lock = held_;
}

Locked::~Locked() {
    if (!held_) return;
    if (lock_state.exchange(unlocked, std::memory_order_release) == contended) {
        system_call(SYS_futex, &lock_state, FUTEX_WAKE_PRIVATE, 1);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    this_thread.holds_lock = false;
}

bool reset_lock() {
    owning_process = system_call(SYS_getpid);
    return lock_state.exchange(unlocked) != unlocked;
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

#include "base/guards.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>

#include "base/fixed_text.hpp"
#include "base/system.hpp"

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

constinit struct stat standard_error{};

bool may_write_to_standard_error() {
    struct stat now{};
    if (system_call(SYS_fstat, STDERR_FILENO, &now) != 0) return false;
    return now.st_dev == standard_error.st_dev && now.st_ino == standard_error.st_ino;
}

constexpr std::uint64_t signal_bit(int number) { return std::uint64_t{1} << (number - 1); }

}  // namespace

bool Locked::wait_for_lock(Wait wait) {
    for (int pauses = 4; pauses <= most_pauses; pauses *= 2) {
        for (int i = 0; i < pauses; ++i) pause_while_spinning();
        if (!is_locked.load(std::memory_order_relaxed) && try_lock()) return true;
    }
    if (!owns_tables()) return false;  // The holder does not exist in this process.
    // Sleeps are added up rather than timed, since the whole process may have been stopped meanwhile.
    for (Nanoseconds waited = 0; tracking;) {
        const Nanoseconds time = std::clamp<Nanoseconds>(waited / 8, 20'000, 5 * millisecond);
        sleep_for(time);
        if (try_lock()) return true;
        waited += time;
        if (wait == Wait::briefly && waited > brief_wait) return false;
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

void remember_standard_error() { system_call(SYS_fstat, STDERR_FILENO, &standard_error); }

void warn(std::string_view message) {
    if (!may_write_to_standard_error()) return;
    Text<600> line;
    line << "stepleak: ";
    for (const char letter : first_letters(message, 580)) {
        line << (static_cast<unsigned char>(letter) < ' ' ? '?' : letter);
    }
    line << '\n';

    const std::uint64_t raised_by_write = signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
    std::uint64_t old_mask = 0;
    system_call(SYS_rt_sigprocmask, SIG_BLOCK, &raised_by_write, &old_mask, sizeof old_mask);
    const long result = system_call(SYS_write, STDERR_FILENO, line.c_str(), line.view().size());
    if (result == -EPIPE || result == -EFBIG) {
        const std::uint64_t raised = signal_bit(result == -EPIPE ? SIGPIPE : SIGXFSZ);
        const timespec no_wait{};
        system_call(SYS_rt_sigtimedwait, &raised, 0, &no_wait, sizeof raised);
    }
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &old_mask, 0, sizeof old_mask);
}

void stop_tracking(std::string_view cause_and_remedy) {
    if (!tracking.exchange(false)) return;
    if (record_reason_for_stopping != nullptr) record_reason_for_stopping(cause_and_remedy);
    Text<560> message;
    message << "tracking stopped in process " << system_call(SYS_getpid) << " and the job goes on: ";
    warn((message << cause_and_remedy).view());
}

void stop_for_lack_of_memory() {
    stop_tracking("no memory is left for stepleak's tables; raise the limit (ulimit -v) or drop --exact");
}

}  // namespace stepleak::shim

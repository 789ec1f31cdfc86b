#include "base/failure.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/guards.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace stepleak::shim {
namespace {

constinit struct stat standard_error{};
constinit FailureWitness failure_witness = nullptr;

bool may_write_to_standard_error() {
    struct stat now{};
    if (system_call(SYS_fstat, STDERR_FILENO, &now) != 0) return false;
    return now.st_dev == standard_error.st_dev && now.st_ino == standard_error.st_ino;
}

constexpr std::uint64_t signal_bit(int number) { return std::uint64_t{1} << (number - 1); }

}  // namespace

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
    if (failure_witness != nullptr) failure_witness(cause_and_remedy);
    Text<560> message;
    message << "tracking stopped in process " << system_call(SYS_getpid) << " and the job goes on: ";
    warn((message << cause_and_remedy).view());
}

void stop_for_lack_of_memory() {
    stop_tracking("no memory is left for stepleak's tables; raise the limit (ulimit -v) or drop --exact");
}

void set_failure_witness(FailureWitness witness) { failure_witness = witness; }

}  // namespace stepleak::shim

#include "attach/system_call.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <sstream>

#include "run/liveness.hpp"

namespace stepleak::analyzer {

// The file has "running", or the number and arguments of the call.
std::optional<SystemCall> call_that_blocks(int pid, int thread) {
    std::istringstream fields(read_process_file(pid, fmt::format("task/{}/syscall", thread).c_str()));
    SystemCall call;
    if (!(fields >> call.number) || call.number < 0) return std::nullopt;
    for (std::uint64_t& argument : call.arguments) fields >> std::hex >> argument;
    return call;
}

bool only_waits(const SystemCall& call) {
    constexpr std::uint64_t contended_lock = 2;
    switch (call.number) {
        case SYS_futex: {
            const auto operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
            return operation == FUTEX_WAIT_BITSET ||
                   (operation == FUTEX_WAIT &&
                    static_cast<std::uint32_t>(call.arguments[2]) != contended_lock);
        }
        case SYS_recvfrom:
            return (call.arguments[3] & MSG_WAITALL) == 0;
        case SYS_recvmsg:
            return (call.arguments[2] & MSG_WAITALL) == 0;
#ifdef SYS_poll
        case SYS_poll:
        case SYS_select:
        case SYS_epoll_wait:
        case SYS_pause:
#endif
        case SYS_ppoll:
        case SYS_pselect6:
        case SYS_epoll_pwait:
        case SYS_read:
        case SYS_readv:
        case SYS_accept:
        case SYS_accept4:
        case SYS_wait4:
        case SYS_waitid:
        case SYS_nanosleep:
        case SYS_clock_nanosleep:
        case SYS_rt_sigsuspend:
        case SYS_rt_sigtimedwait:
        case SYS_restart_syscall:
            return true;
        default:
            return false;
    }
}

}  // namespace stepleak::analyzer

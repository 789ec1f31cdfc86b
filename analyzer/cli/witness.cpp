#include "cli/witness.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace stepleak::analyzer {
namespace {

constexpr int patience_ms = 2000;

// `pkill stepleak` must not reach the witness, or its signal would not be forwarded. The arguments lie end to
// end, and the environment follows them.
void drop_name() {
    ::prctl(PR_SET_NAME, "signal-witness");
    char* const arguments = program_invocation_name;
    const std::ptrdiff_t size = *environ == nullptr ? 0 : *environ - arguments;
    constexpr std::ptrdiff_t max_arguments_size = 8 << 20;
    if (size > 0 && size < max_arguments_size) std::memset(arguments, 0, static_cast<std::size_t>(size));
}

[[noreturn]] void answer_questions(int socket) {
    drop_name();
    for (int signal = 0; ::read(socket, &signal, sizeof signal) == sizeof signal;) {
        sigset_t asked;
        ::sigemptyset(&asked);
        ::sigaddset(&asked, signal);
        const timespec at_once{};
        const bool seen = ::sigtimedwait(&asked, nullptr, &at_once) == signal;
        if (::write(socket, &seen, sizeof seen) != sizeof seen) break;
    }
    ::_exit(0);
}

}  // namespace

Witness::Witness() {
    std::array<int, 2> sockets{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) return;
    pid_ = ::fork();
    if (pid_ == 0) {
        ::close(sockets[0]);
        answer_questions(sockets[1]);
    }
    ::close(sockets[1]);
    socket_ = sockets[0];
}

Witness::~Witness() { dismiss(); }

void Witness::dismiss() {
    if (socket_ >= 0) ::close(socket_);
    // If it has died and been reaped, its pid may be another process's by now.
    if (pid_ > 0 && ::waitpid(pid_, nullptr, WNOHANG) == 0) {
        ::kill(pid_, SIGKILL);
        ::waitpid(pid_, nullptr, 0);
    }
    socket_ = pid_ = -1;
}

bool Witness::has_seen(int signal) {
    bool seen = false;
    pollfd answer{.fd = socket_, .events = POLLIN, .revents = 0};
    if (::send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) != sizeof signal ||
        ::poll(&answer, 1, patience_ms) != 1 || ::read(socket_, &seen, sizeof seen) != sizeof seen) {
        dismiss();
    }
    return seen;
}

}  // namespace stepleak::analyzer

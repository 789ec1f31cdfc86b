#include "cli/job.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"

namespace stepleak::analyzer {
namespace {

// What the job would have inherited without us.
struct Inheritance {
    sigset_t mask{};
    struct sigaction on_child{};
};

[[noreturn]] void become_job(std::vector<std::string> command,
                             const std::map<std::string, std::string>& variables,
                             const Inheritance& inheritance, pid_t launcher, int failures) {
    // SIGKILL cannot be forwarded, and a job that outlived it would hold on to its GPUs.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != launcher) ::_exit(EXIT_FAILURE);
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
    const std::vector<char*> words = argv_of(command);
    ::sigaction(SIGCHLD, &inheritance.on_child, nullptr);
    ::sigprocmask(SIG_SETMASK, &inheritance.mask, nullptr);
    ::execvp(words.front(), words.data());
    const int error = errno;
    [[maybe_unused]] const ssize_t written = ::write(failures, &error, sizeof error);
    ::_exit(error == ENOENT || error == ENOTDIR ? 127 : 126);
}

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

// An idle process in our process group. A signal does not say whether it was sent to us alone or to the whole
// group, as by a terminal or by killpg(). If the witness got it too, so did the job.
class Witness {
public:
    // All signals are blocked. Where no process can be started, the witness sees nothing.
    Witness() {
        std::array<int, 2> sockets{};
        if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) return;
        pid_ = ::fork();
        if (pid_ == 0) {
            ::close(sockets[0]);
            answer_questions(sockets[1]);
        }
        ::close(sockets[1]);
        socket_ = Descriptor(sockets[0]);
    }

    ~Witness() { dismiss(); }

    // Each signal is seen once.
    bool has_seen(int signal) {
        constexpr int patience_ms = 2000;
        bool seen = false;
        pollfd answer{.fd = socket_.number(), .events = POLLIN, .revents = 0};
        if (::send(socket_.number(), &signal, sizeof signal, MSG_NOSIGNAL) != sizeof signal ||
            ::poll(&answer, 1, patience_ms) != 1 ||
            ::read(socket_.number(), &seen, sizeof seen) != sizeof seen) {
            dismiss();
        }
        return seen;
    }

private:
    void dismiss() {
        socket_ = Descriptor();
        // If it has died and been reaped, its pid may be another process's by now.
        if (pid_ > 0 && ::waitpid(pid_, nullptr, WNOHANG) == 0) {
            ::kill(pid_, SIGKILL);
            ::waitpid(pid_, nullptr, 0);
        }
        pid_ = -1;
    }

    pid_t pid_ = -1;
    Descriptor socket_;
};

// The shell waits for us, so we stop when the job has obeyed a stop signal that we got too. A job that is
// stopped on its own will be continued on its own.
class Suspension {
public:
    void note_signal(int signal) {
        if (signal == SIGCONT) is_asked_ = job_has_stopped_ = false;
        if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) is_asked_ = true;
    }

    void note_job(int status) { job_has_stopped_ = WIFSTOPPED(status); }

    void stop_if_due() {
        if (!is_asked_ || !job_has_stopped_) return;
        is_asked_ = job_has_stopped_ = false;
        static_cast<void>(::raise(SIGSTOP));
    }

private:
    bool is_asked_ = false;
    bool job_has_stopped_ = false;
};

void forward(const siginfo_t& signal, pid_t job, Witness& witness) {
    const bool has_reached_job = witness.has_seen(signal.si_signo) && ::getpgid(job) == ::getpgrp();
    const bool is_from_job = signal.si_code <= 0 && signal.si_pid == job;
    if (!has_reached_job && !is_from_job) ::kill(job, signal.si_signo);
}

JobEnd wait_for(pid_t job, const sigset_t& all) {
    Witness witness;
    JobEnd end{.pid = job};
    for (Suspension suspension;; suspension.stop_if_due()) {
        siginfo_t signal{};
        if (::sigwaitinfo(&all, &signal) < 0) continue;
        if (signal.si_signo != SIGCHLD) {
            forward(signal, job, witness);
            if (signal.si_signo == SIGTERM || signal.si_signo == SIGINT) end.stop_signal = signal.si_signo;
            suspension.note_signal(signal.si_signo);
            continue;
        }
        // As the first process of a container we inherit orphans, which must be reaped too.
        int status = 0;
        for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
            if (child != job) continue;
            if (WIFEXITED(status)) end.status = WEXITSTATUS(status);
            if (WIFSIGNALED(status)) end.signal = WTERMSIG(status);
            if (WIFEXITED(status) || WIFSIGNALED(status)) return end;
            suspension.note_job(status);
        }
    }
}

// So that the other end of a pipe sees it closed when the job closes it, and not only when we end.
void close_input_and_output() {
    const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return;
    ::dup2(nothing, STDIN_FILENO);
    ::dup2(nothing, STDOUT_FILENO);
    if (nothing > STDOUT_FILENO) ::close(nothing);
}

std::string why_not_started(const std::vector<std::string>& command, int error) {
    const std::string& program = command.front();
    std::string cause = error == ENOENT ? "command not found" : error_in_words(error);
    const bool exists = ::access(program.c_str(), F_OK) == 0;
    const std::string word = shell_word(program);
    if (command.size() > 2 && command[1] == "--" && !program.ends_with(".py"))
        return fmt::format("{}; if it is the dump's folder, write `-o {}`", cause, word);
    if (exists && program.ends_with(".py")) return fmt::format("{}; write `-- python {}`", cause, word);
    if (error != ENOENT) return cause;
    if (exists && program.find('/') == std::string::npos)
        return fmt::format("{}; write `-- ./{}`", cause, word);
    if (exists) return "the interpreter or loader that it names is missing";
    if (program.find('=') < program.find(' ')) return cause + "; set variables before `stepleak run`";
    if (program.find(' ') != std::string::npos)
        return cause + "; leave out the quotes, or write `-- sh -c '...'`";
    return cause;
}

}  // namespace

std::vector<char*> argv_of(std::vector<std::string>& command) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    return words;
}

JobEnd run_job(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables) {
    Inheritance inheritance;
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
    const struct sigaction by_default{};
    ::sigaction(SIGCHLD, &by_default, &inheritance.on_child);

    std::array<int, 2> failures{};
    const pid_t launcher = ::getpid();
    const pid_t job = ::pipe2(failures.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
    if (job < 0) throw Error(fmt::format("cannot start a process: {}", error_in_words()));
    if (job == 0) become_job(command, variables, inheritance, launcher, failures[1]);
    ::close(failures[1]);
    int error = 0;
    const bool has_failed = ::read(failures[0], &error, sizeof error) == sizeof error;
    ::close(failures[0]);
    close_input_and_output();

    JobEnd end = wait_for(job, all);
    end.started = !has_failed;
    if (has_failed)
        print_message(fmt::format("cannot run {}: {}", command.front(), why_not_started(command, error)));
    return end;
}

int end_like(const JobEnd& end) {
    if (end.signal == 0) return end.status;
    // Our core file would replace the job's.
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    ::prctl(PR_SET_DUMPABLE, 0);
    const struct sigaction by_default{};
    ::sigaction(end.signal, &by_default, nullptr);
    sigset_t one;
    ::sigemptyset(&one);
    ::sigaddset(&one, end.signal);
    ::kill(::getpid(), end.signal);
    ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
    return 128 + end.signal;  // The first process of a container cannot signal itself.
}

}  // namespace stepleak::analyzer

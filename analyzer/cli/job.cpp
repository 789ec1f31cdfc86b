#include "cli/job.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "cli/output.hpp"
#include "dump/error.hpp"

// No second thread exists while a job runs.
// NOLINTBEGIN(concurrency-mt-unsafe)

namespace stepleak::analyzer {
namespace {

// What the job would have inherited without us.
struct Inheritance {
    sigset_t mask{};
    struct sigaction on_child {};
};

[[noreturn]] void become_job(std::vector<std::string> command,
                             const std::map<std::string, std::string>& variables,
                             const Inheritance& inheritance, pid_t launcher, int failures) {
    // SIGKILL cannot be forwarded, and a job that outlived it would hold on to its GPUs.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != launcher) ::_exit(EXIT_FAILURE);
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    ::sigaction(SIGCHLD, &inheritance.on_child, nullptr);
    ::sigprocmask(SIG_SETMASK, &inheritance.mask, nullptr);
    ::execvp(words.front(), words.data());
    const int error = errno;
    [[maybe_unused]] const ssize_t written = ::write(failures, &error, sizeof error);
    ::_exit(error == ENOENT || error == ENOTDIR ? 127 : 126);
}

// A terminal signals its whole foreground group, and so does a job that calls kill(0). A hang-up goes to the
// leader of a session alone.
bool has_reached_job(const siginfo_t& signal, pid_t job) {
    if (::getpgid(job) != ::getpgrp()) return false;
    if (signal.si_code == SI_KERNEL) {
        const bool is_timer =
            signal.si_signo == SIGALRM || signal.si_signo == SIGVTALRM || signal.si_signo == SIGPROF;
        const bool is_hang_up = signal.si_signo == SIGHUP || signal.si_signo == SIGCONT;
        return !is_timer && !(is_hang_up && ::getsid(0) == ::getpid());
    }
    return signal.si_code <= 0 && signal.si_pid == job;
}

JobEnd wait_for(pid_t job, const sigset_t& all) {
    for (;;) {
        siginfo_t signal{};
        if (::sigwaitinfo(&all, &signal) < 0) continue;
        if (signal.si_signo != SIGCHLD) {
            if (!has_reached_job(signal, job)) ::kill(job, signal.si_signo);
            continue;
        }
        // As the first process of a container we inherit orphans, which must be reaped too.
        int status = 0;
        for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
            if (child != job) continue;
            if (WIFEXITED(status)) return {.status = WEXITSTATUS(status)};
            if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
            // The shell waits for us, so we stop with the job. A debugger's SIGSTOP is ended without us.
            if (WSTOPSIG(status) != SIGSTOP) static_cast<void>(::raise(SIGSTOP));
        }
    }
}

// A reader sees the end of the job's output, and a writer a broken pipe, when the job closes them and not
// later.
void let_go_of_input_and_output() {
    const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return;
    ::dup2(nothing, STDIN_FILENO);
    ::dup2(nothing, STDOUT_FILENO);
    if (nothing > STDOUT_FILENO) ::close(nothing);
}

}  // namespace

JobEnd run_job(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables) {
    Inheritance inheritance;
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
    const struct sigaction by_default {};
    ::sigaction(SIGCHLD, &by_default, &inheritance.on_child);

    std::array<int, 2> failures{};
    const pid_t launcher = ::getpid();
    const pid_t job = ::pipe2(failures.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
    if (job < 0)
        throw Error(fmt::format("cannot start a process: {}", std::generic_category().message(errno)));
    if (job == 0) become_job(command, variables, inheritance, launcher, failures[1]);
    ::close(failures[1]);
    int error = 0;
    const bool has_failed = ::read(failures[0], &error, sizeof error) == sizeof error;
    ::close(failures[0]);
    let_go_of_input_and_output();

    JobEnd end = wait_for(job, all);
    end.started = !has_failed;
    if (has_failed) {
        const std::string cause =
            error == ENOENT ? "command not found" : std::generic_category().message(error);
        print_message(fmt::format("cannot run {}: {}", command.front(), cause));
    }
    return end;
}

int end_like(const JobEnd& end) {
    if (end.signal == 0) return end.status;
    // Our core file would replace the job's.
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    ::prctl(PR_SET_DUMPABLE, 0);
    const struct sigaction by_default {};
    ::sigaction(end.signal, &by_default, nullptr);
    sigset_t one;
    ::sigemptyset(&one);
    ::sigaddset(&one, end.signal);
    ::kill(::getpid(), end.signal);
    ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
    return 128 + end.signal;  // The first process of a container cannot signal itself.
}

}  // namespace stepleak::analyzer

// NOLINTEND(concurrency-mt-unsafe)

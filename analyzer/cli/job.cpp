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

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/witness.hpp"
#include "output/words.hpp"

// No second thread exists while a job runs.
// NOLINTBEGIN(concurrency-mt-unsafe)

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
    for (Suspension suspension;; suspension.stop_if_due()) {
        siginfo_t signal{};
        if (::sigwaitinfo(&all, &signal) < 0) continue;
        if (signal.si_signo != SIGCHLD) {
            forward(signal, job, witness);
            suspension.note_signal(signal.si_signo);
            continue;
        }
        // As the first process of a container we inherit orphans, which must be reaped too.
        int status = 0;
        for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
            if (child != job) continue;
            if (WIFEXITED(status)) return {.status = WEXITSTATUS(status)};
            if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
            suspension.note_job(status);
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

std::string why_not_started(const std::vector<std::string>& command, int error) {
    const std::string& program = command.front();
    std::string cause = error == ENOENT ? "command not found" : std::generic_category().message(error);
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

// NOLINTEND(concurrency-mt-unsafe)

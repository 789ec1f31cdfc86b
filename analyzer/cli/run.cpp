// `run` tracks a job and sums it up. `lib` is for those who preload the shim themselves.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "cli/output.hpp"
#include "cli/recording.hpp"
#include "cli/run_ending.hpp"
#include "cli/shim_path.hpp"
#include "records/run_file.hpp"
#include "run/endings.hpp"

namespace stepleak::analyzer {
namespace {

constexpr unsigned summary_seconds = 10;

// One tracked job.
struct Launch {
    const Arguments& given;
    std::string token{};
    std::optional<Policy> policy{};  // None if it could not be read before the job.
    bool is_quiet = false;
    JobEnd end{};
    bool has_recorded = false;
};

template <typename Clock>
std::uint64_t nanoseconds_on() {
    return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

std::map<std::string, std::string> job_variables(const Launch& launch) {
    const Arguments& given = launch.given;
    const Limits limits = launch.policy ? launch.policy->config.limits : given.limits_over({});
    const auto bytes = [&](Unit unit) { return limit_for_shim(limits, unit); };
    std::map<std::string, std::string> variables = {
        {"LD_PRELOAD", preload_list(preloadable(find_shim()))},
        {"STEPLEAK_DIR", std::filesystem::absolute(given.folder)},
        {"STEPLEAK_RUN", launch.token},
        {"STEPLEAK_GROWTH_LIMITS",
         fmt::format("{},{},{}", bytes(Unit::step), bytes(Unit::trial), bytes(Unit::second))},
        // The shim's default says the same, but a program may have defaults of its own.
        {"ASAN_OPTIONS", "verify_asan_link_order=0:" + variable_or("ASAN_OPTIONS", "")},
    };
    if (given.exact) variables.emplace("STEPLEAK_EXACT", "1");
    if (!given.cuda.empty()) {
        constexpr std::array<std::string_view, 2> back_ends = {"hooks", "cupti"};
        variables["STEPLEAK_CUDA"] = back_ends.at(choose("CUDA back end", given.cuda, back_ends));
    }
    if (const std::uint64_t size = max_dump_size(given))
        variables["STEPLEAK_MAX_SIZE"] = std::to_string(size);
    return variables;
}

// Sets `has_recorded`. A later `check` must learn what only we know, and must not take an earlier run for
// this.
void complete_dump(Launch& launch, RunFile file) {
    const std::string& folder = launch.given.folder;
    const JobEnd& end = launch.end;
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored) || !holds_files(folder))
        return;
    launch.has_recorded = holds_launch(folder, launch.token);
    // Its own file has a launcher's status, but not that a signal was the cause.
    const bool failed_at_signal = end.stop_signal != 0 && end.status == 1;
    if (!failed_at_signal && records_its_end(folder, launch.token, end.pid, end.status, end.signal)) return;
    file.token = launch.token;
    file.program = launch.given.job.front();
    file.duration_ns = nanoseconds_on<std::chrono::steady_clock>() - file.monotonic_ns;
    file.job_pid = end.pid;
    file.status = end.status;
    file.signal = end.signal;
    file.stop_signal = end.stop_signal;
    write_run_file(folder, file);
}

Verdict summarize(const Launch& launch, bool gates) {
    const Arguments& given = launch.given;
    if (!launch.has_recorded) {
        print_message(
            fmt::format("nothing was recorded in {}; `stepleak doctor -- COMMAND` says why", given.folder));
        return Verdict::inconclusive;
    }
    Selection selection = given.selection();
    selection.run = launch.token;
    selection.one_launch = !gates;
    const Dump dump(given.folder, selection);
    const Report report = judge(dump, launch.policy ? *launch.policy : given.read_policy(dump.domains()));
    const RenderOptions options{.terminal = terminal_at(STDERR_FILENO),
                                .brief = !gates,
                                .job_status = launch.end.status,
                                .job_signal = launch.end.signal,
                                .arguments = given.to_repeat};
    if (!launch.is_quiet) write_all(STDERR_FILENO, "stepleak: " + render_text(report, options));
    return report.verdict;
}

// In a process of its own, so that no fault or delay of the analysis can change how the job is seen to end.
int summarize_apart(const Launch& launch, bool gates) {
    const pid_t child = ::fork();
    if (child == 0) {
        sigset_t endings;
        ::sigemptyset(&endings);
        for (const int signal : {SIGALRM, SIGINT, SIGTERM}) ::sigaddset(&endings, signal);
        ::pthread_sigmask(SIG_UNBLOCK, &endings, nullptr);
        if (!gates) ::alarm(summary_seconds);
        try {
            ::_exit(exit_code(summarize(launch, gates)));
        } catch (const std::exception& error) {
            print_message(error_message(error));
            ::_exit(exit_usage);
        }
    }
    int status = 0;
    if (child > 0 && ::waitpid(child, &status, 0) == child && WIFEXITED(status)) return WEXITSTATUS(status);
    print_message(
        fmt::format("the summary was cut short; run `stepleak report {}`", shell_word(launch.given.folder)));
    return exit_inconclusive;
}

}  // namespace

int run_command(const Arguments& given) {
    if (given.job.empty()) throw Error("no command to run; write `stepleak run -- python train.py`");
    if (given.folder.empty()) throw Error("-o needs the name of a folder");
    const bool checks = given.check || is_switched_on("STEPLEAK_CHECK");
    // A mistake in an option must show now, not after hours of training.
    choose_steps(given.selection().steps, {});

    Launch launch{
        .given = given, .token = new_run_name(), .is_quiet = given.quiet || is_switched_on("STEPLEAK_QUIET")};
    try {
        launch.policy = given.read_policy(built_in_domains());
    } catch (const Error&) {
        // Without --check the job does not depend on the configuration, and the summary names the fault.
        if (checks) throw;
    }
    const std::map variables = job_variables(launch);
    RunFile file;
    file.wall_clock_ns = nanoseconds_on<std::chrono::system_clock>();
    file.monotonic_ns = nanoseconds_on<std::chrono::steady_clock>();
    const JobEnd end = launch.end = run_job(given.job, variables);
    const bool has_succeeded =
        (end.status == 0 && end.signal == 0) || is_stop(end.status, end.signal, given.job.front());
    const auto attempt = [&](const auto& work) {
        try {
            work();
        } catch (const std::exception& error) {
            if (!launch.is_quiet) print_message(error_message(error));
        }
    };
    std::vector<Member> members;
    attempt([&] {
        complete_dump(launch, std::move(file));
        if (launch.has_recorded) members = members_of_launch(given.folder, launch.token);
    });
    attempt([&] { withdraw_from_deepspeed_files(members, variables); });
    if (has_succeeded) attempt([&] { wait_for_other_ranks(members, launch.is_quiet); });
    if (end.started && checks && has_succeeded) return summarize_apart(launch, true);
    if (end.started && !launch.is_quiet && !is_switched_on("STEPLEAK_DISABLE"))
        summarize_apart(launch, false);
    return end_like(end);
}

int lib_command(const Arguments& /*given*/) {
    write_output("", preloadable(find_shim()) + "\n");
    return exit_clean;
}

}  // namespace stepleak::analyzer

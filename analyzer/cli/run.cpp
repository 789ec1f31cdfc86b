#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/spelling.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/job.hpp"
#include "cli/output.hpp"
#include "cli/shim_path.hpp"
#include "output/formats.hpp"
#include "output/words.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double smallest_dump = 64 << 10;
constexpr unsigned summary_seconds = 10;

// Empty for a job that succeeded.
std::string failure_in_words(const JobEnd& end) {
    if (end.signal == 0) return end.status == 0 ? "" : fmt::format("failed with status {}", end.status);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread asks.
    return fmt::format("was ended by signal {} ({})", end.signal, ::strsignal(end.signal));
}

class RunCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"-o,--output", "The dump's folder (STEPLEAK_DIR)", &dump_, "DIR"},
            {"--exact", "Give every block a stack, at a higher cost (STEPLEAK_EXACT=1)", &exact_},
            {"--cuda", "How CUDA is watched: hooks or cupti (STEPLEAK_CUDA)", &cuda_, "NAME"},
            {"--max-size", "Thin out a process's file at this size (STEPLEAK_MAX_SIZE)", &max_size_, "SIZE"},
            {"--check", "If the job succeeds, end with the status of `check` (STEPLEAK_CHECK=1)", &check_},
            {"-q,--quiet", "Print no summary (STEPLEAK_QUIET=1)", &quiet_},
        };
        analysis_.add_to(options);
        return options;
    }

    std::vector<std::string>* job() override { return &command_; }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak run -o dump -- python train.py\n"
               "  stepleak run --check -- torchrun --nproc-per-node 8 train.py";
    }

    int run() override {
        if (command_.empty()) throw Error("no command to run; write `stepleak run -- python train.py`");
        if (dump_.empty()) throw Error("-o needs the name of a folder");
        check_ |= is_switched_on("STEPLEAK_CHECK");
        quiet_ |= is_switched_on("STEPLEAK_QUIET");
        // A mistake in an option must show now, not after hours of training.
        choose_steps(analysis_.selection().steps, {});

        const JobEnd end = run_job(command_, job_variables());
        failure_ = failure_in_words(end);
        if (end.started && check_ && failure_.empty()) return summarize_apart(true);
        if (end.started && !quiet_ && !is_switched_on("STEPLEAK_DISABLE")) summarize_apart(false);
        return end_like(end);
    }

private:
    // The shim looks for the holders of growth near these.
    [[nodiscard]] std::string growth_limits() const {
        Limits limits = analysis_.limits_over({});
        try {
            limits = analysis_.policy().config.limits;
        } catch (const Error&) {
            // Without --check the job does not depend on the configuration, and the summary names the fault.
            if (check_) throw;
        }
        const auto bytes = [&](Unit unit) { return std::llround(std::max(limits.tightest(unit), 1.0)); };
        return fmt::format("{},{},{}", bytes(Unit::step), bytes(Unit::trial), bytes(Unit::second));
    }

    std::map<std::string, std::string> job_variables() {
        std::random_device random;
        token_ = fmt::format("{:08x}{:04x}", random(), random() & 0xffffU);
        std::map<std::string, std::string> variables = {
            {"LD_PRELOAD", preload_list(preloadable(find_shim()))},
            {"STEPLEAK_DIR", std::filesystem::absolute(dump_)},
            {"STEPLEAK_RUN", token_},
            {"STEPLEAK_GROWTH_LIMITS", growth_limits()},
            // The shim's default says the same, but a program may have defaults of its own.
            {"ASAN_OPTIONS", "verify_asan_link_order=0:" + variable_or("ASAN_OPTIONS", "")},
        };
        if (exact_) variables.emplace("STEPLEAK_EXACT", "1");
        if (!cuda_.empty()) {
            constexpr std::array<std::string_view, 2> back_ends = {"hooks", "cupti"};
            variables["STEPLEAK_CUDA"] = back_ends.at(choose("CUDA back end", cuda_, back_ends));
        }
        if (!max_size_.empty()) {
            const double bytes = parse_size(max_size_);
            if (bytes < smallest_dump)
                throw Error(fmt::format("--max-size {} is too small: give at least 64KiB", max_size_));
            variables["STEPLEAK_MAX_SIZE"] = fmt::format("{:.0f}", bytes);
        }
        return variables;
    }

    Verdict summarize(bool gates) {
        std::error_code ignored;
        if (!std::filesystem::is_directory(dump_, ignored) || !holds_launch(dump_, token_)) {
            print_message(
                fmt::format("nothing was recorded in {}; `stepleak doctor -- COMMAND` says why", dump_));
            return Verdict::inconclusive;
        }
        const std::string arguments = analysis_.as_arguments();
        analysis_.choose_run(token_, !gates);
        const Report report = analysis_.analyze(Dump(dump_, analysis_.selection()));
        const std::string text = render_text(report, {.terminal = terminal_at(STDERR_FILENO),
                                                      .brief = !gates,
                                                      .job_failure = failure_,
                                                      .arguments = arguments});
        if (!quiet_) static_cast<void>(std::fputs(("stepleak: " + text).c_str(), stderr));
        return report.verdict;
    }

    // In a process of its own, so that no fault or delay of the analysis can change how the job is seen to
    // end.
    int summarize_apart(bool gates) {
        const pid_t child = ::fork();
        if (child == 0) {
            sigset_t endings;
            ::sigemptyset(&endings);
            for (const int signal : {SIGALRM, SIGINT, SIGTERM}) ::sigaddset(&endings, signal);
            ::pthread_sigmask(SIG_UNBLOCK, &endings, nullptr);
            if (!gates) ::alarm(summary_seconds);
            try {
                ::_exit(exit_code(summarize(gates)));
            } catch (const std::exception& error) {
                print_message(error_message(error));
                ::_exit(exit_usage);
            }
        }
        int status = 0;
        if (child > 0 && ::waitpid(child, &status, 0) == child && WIFEXITED(status))
            return WEXITSTATUS(status);
        print_message(fmt::format("the summary was cut short; run `stepleak report {}`", shell_word(dump_)));
        return exit_inconclusive;
    }

    std::vector<std::string> command_;
    std::string dump_ = variable_or("STEPLEAK_DIR", default_dump);
    std::string cuda_ = variable_or("STEPLEAK_CUDA", "");
    std::string max_size_ = variable_or("STEPLEAK_MAX_SIZE", "");
    std::string token_;
    std::string failure_;
    bool exact_ = false;
    bool check_ = false;
    bool quiet_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace stepleak::analyzer

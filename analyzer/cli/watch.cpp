#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "output/formats.hpp"
#include "output/watch.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr auto time_to_appear = 10s;
constexpr auto time_to_replace = 1s;

// Watching takes at most a fifth of one core from the job, however large the dump gets.
constexpr int rest_per_work = 4;

// Clearing each line's rest, and not the screen, keeps it from flickering.
std::string redrawn(std::string_view screen) {
    std::string text = "\x1b[H";
    for (const char letter : screen) text += letter == '\n' ? "\x1b[K\n" : std::string(1, letter);
    return text + "\x1b[J";
}

class WatchCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump of a running job", &dump_, "", true},
            {"-n,--interval", "The least time between two looks", &interval_, "SPAN"},
            {"--once", "Look once, and end", &once_},
        };
        analysis_.add_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak watch dump\n"
               "  stepleak watch dump --ranks 0 --interval 1min >> memory.log\n\n"
               "It ends with a summary when the job does. Ctrl-C ends only the watching.";
    }

    int run() override {
        const Seconds interval{parse_seconds(interval_)};
        const Selection selection = analysis_.selection();
        if (!once_) wait_for_dump(selection);
        for (;;) {
            const auto start = Clock::now();
            const Dump dump(dump_, selection);
            if (dump.members().empty()) throw dump.lacks_job();
            const bool goes_on = is_running(dump.run());
            const Report report = analysis_.analyze(dump);
            show(report);
            if (!goes_on) summarize(report);
            if (!goes_on || once_) return exit_clean;
            std::this_thread::sleep_for(std::max<Seconds>(interval, rest_per_work * (Clock::now() - start)));
        }
    }

private:
    // The job may have been started just now, in the background, and into the folder of an earlier one.
    void wait_for_dump(const Selection& selection) const {
        const auto look = [&] {
            try {
                return Run(Dump(dump_, selection).run());
            } catch (const Error&) {
                return Run{};
            }
        };
        Run run = look();
        const bool is_new = run.members.empty();
        if (is_new)
            print_message(
                fmt::format("waiting {} s for a job to write to {}", time_to_appear.count(), dump_));
        const auto deadline = Clock::now() + (is_new ? time_to_appear : time_to_replace);
        for (; (is_new ? run.members.empty() : !is_running(run)) && Clock::now() < deadline; run = look())
            std::this_thread::sleep_for(250ms);
    }

    void show(const Report& report) {
        if (can_redraw(STDOUT_FILENO)) {
            const std::string screen = render_watch_screen(report, terminal_at(STDOUT_FILENO));
            write_output("", once_ ? screen : redrawn(screen));
        } else if (std::string line = render_watch_line(report); line != last_line_) {
            write_output("", line);
            last_line_ = std::move(line);
        }
    }

    void summarize(const Report& report) const {
        const std::string arguments = analysis_.as_arguments();
        const RenderOptions options{
            .terminal = terminal_at(STDOUT_FILENO), .brief = true, .arguments = arguments};
        write_output("", "\nThe job has ended.\n" + render_text(report, options));
    }

    std::string dump_;
    std::string interval_ = "2s";
    std::string last_line_;
    bool once_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_watch_command() { return std::make_unique<WatchCommand>(); }

}  // namespace stepleak::analyzer

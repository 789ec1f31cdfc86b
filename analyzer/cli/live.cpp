// The commands for a running job: watch and snapshot.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <set>
#include <thread>

#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "output/views.hpp"
#include "output/words.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr auto time_to_appear = 10s;
constexpr auto time_to_replace = 1s;

// Watching takes at most a fifth of one core from the job, however large the dump gets.
constexpr int rest_per_work = 4;

// Clearing each line's rest, and not the screen, keeps it from flickering.
std::string redrawn(std::string_view screen) {
    return "\x1b[H" + replace_all(screen, '\n', "\x1b[K\n") + "\x1b[J";
}

// The job may have been started just now, in the background, and into the folder of an earlier one.
void wait_for_dump(const std::string& path, const Selection& selection) {
    const auto look = [&] {
        try {
            return Run(Dump(path, selection).run());
        } catch (const Error&) {
            return Run{};
        }
    };
    Run run = look();
    const bool is_new = run.members.empty();
    if (is_new)
        print_message(fmt::format("waiting {} s for a job to write to {}", time_to_appear.count(), path));
    const auto deadline = Clock::now() + (is_new ? time_to_appear : time_to_replace);
    for (; (is_new ? run.members.empty() : !is_running(run)) && Clock::now() < deadline; run = look())
        std::this_thread::sleep_for(250ms);
}

// A main process that is asked, and the last snapshot that it had written by then.
struct Asked {
    Member member;
    std::uint32_t sequence = 0;
};

std::vector<Asked> running_mains(const Dump& dump) {
    std::vector<Asked> asked;
    for (const Member& member : dump.members()) {
        if (member.role != Role::main || !is_running(member)) continue;
        const Process process = dump.load(member);
        asked.push_back({member, process.snapshots.empty() ? 0 : process.snapshots.back().sequence});
    }
    return asked;
}

// The folder may be shared, so a link in the file's place is not followed.
void touch_request(const fs::path& folder) {
    const fs::path path = folder / format::request_file;
    const Descriptor file(
        ::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    if (file && ::futimens(file.number(), nullptr) == 0) return;
    throw Error(
        fmt::format("cannot ask the job through {}: {}; run this as the job's user, with no link there",
                    path.string(), error_in_words()));
}

// A Python process may put its graph on a step that came first, and then takes no snapshot of its own.
bool has_answered(const Dump& dump, const Asked& asked) {
    const Process process = dump.load(asked.member);
    if (process.info.property("python").empty())
        return process.info.count(Boundary::request) > asked.member.info.count(Boundary::request);
    return !process.graphs.empty() && process.graphs.back().sequence > asked.sequence;
}

// Gives the processes that have not answered. One that has ended is not waited for.
std::vector<Asked> wait_for_answers(const Dump& dump, std::vector<Asked> waiting, Seconds limit) {
    const auto start = Clock::now();
    const auto may_answer = [](const Asked& asked) { return is_running(asked.member); };
    while (std::ranges::any_of(waiting, may_answer) && Clock::now() - start < limit) {
        std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 4, 250ms, 2s));
        std::erase_if(waiting, [&](const Asked& asked) { return has_answered(dump, asked); });
    }
    return waiting;
}

}  // namespace

int watch_command(const Arguments& given) {
    const Seconds interval{parse_seconds(given.interval)};
    const Selection selection = given.selection();
    if (!given.once) wait_for_dump(given.dump, selection);
    std::optional<Policy> policy;
    for (std::string last_line;;) {
        const auto start = Clock::now();
        const Dump dump(given.dump, selection);
        if (dump.members().empty()) throw dump.lacks_job();
        if (!policy) policy = given.read_policy(dump.domains());
        const bool goes_on = is_running(dump.run());
        const Report report = judge(dump, *policy);
        if (!given.metrics.empty()) replace_file(given.metrics, render_metrics(report, goes_on));
        if (can_redraw(STDOUT_FILENO)) {
            const std::string screen = render_watch_screen(report, terminal_at(STDOUT_FILENO));
            write_output("", given.once ? screen : redrawn(screen));
        } else if (const std::string line = render_watch_line(report); line != last_line) {
            write_output("", last_line = line);
        }
        if (!goes_on) write_output("", render_watch_end(report, render_options(given)));
        if (!goes_on || given.once) return exit_clean;
        std::this_thread::sleep_for(std::max<Seconds>(interval, rest_per_work * (Clock::now() - start)));
    }
}

int snapshot_command(const Arguments& given) {
    const Seconds limit{parse_seconds(given.timeout)};
    const auto& format = choose_format<ReportFormat>(given.format, given.output);
    Selection selection = given.selection();
    const Dump before(given.dump, selection);
    const Policy policy = given.read_policy(before.domains());
    const std::vector<Asked> asked = running_mains(before);
    if (asked.empty())
        throw Error(fmt::format("no job is running in {}; `stepleak report {}` shows what was recorded",
                                given.dump, shell_word(given.dump)));

    // Each node may have a folder of its own.
    std::set<fs::path> folders;
    for (const Asked& one : asked) folders.insert(fs::path(one.member.info.path).parent_path());
    std::ranges::for_each(folders, touch_request);
    const std::vector<Asked> silent = wait_for_answers(before, asked, limit);
    for (const Asked& one : asked) selection.live_files.insert(one.member.info.path);
    for (const Asked& one : silent) selection.live_files.erase(one.member.info.path);

    const Dump dump(given.dump, selection);
    write_output(given.output, format.write(judge(dump, policy), render_options(given, &dump)));
    if (silent.empty()) return exit_clean;
    print_message(fmt::format(
        "no answer from {} of {} (first: pid {}), so holders may be old or missing; a process answers "
        "when it next allocates and its main thread runs Python, so unless it has ended, raise --timeout",
        silent.size(), count_in_words(asked.size(), "process"), silent.front().member.info.pid));
    return exit_inconclusive;
}

}  // namespace stepleak::analyzer

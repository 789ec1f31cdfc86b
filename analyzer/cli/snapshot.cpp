#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <set>
#include <thread>

#include "base/quantity.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "output/formats.hpp"
#include "output/words.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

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
std::vector<Asked> wait_for_answers(const Dump& dump, std::vector<Asked> waiting,
                                    std::chrono::duration<double> limit) {
    const auto start = Clock::now();
    const auto may_answer = [](const Asked& asked) { return is_running(asked.member); };
    while (std::ranges::any_of(waiting, may_answer) && Clock::now() - start < limit) {
        std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 4, 250ms, 2s));
        std::erase_if(waiting, [&](const Asked& asked) { return has_answered(dump, asked); });
    }
    return waiting;
}

class SnapshotCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump of a running job", &dump_, "", true},
            {"--timeout", "How long to wait for the job's answer", &timeout_, "SPAN"},
            {"-f,--format", "As for `report`", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "Show every finding in full", &everything_},
        };
        analysis_.add_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak snapshot dump\n"
               "  stepleak snapshot dump --timeout 5min --format html -o now.html\n\n"
               "Each process pauses while its objects are walked.\nExits with 3 if one does not answer.";
    }

    int run() override {
        const std::chrono::duration<double> limit{parse_seconds(timeout_)};
        const auto& format = choose_format<ReportFormat>(format_, output_);
        const Dump before(dump_, analysis_.selection());
        analysis_.policy(&before);
        const std::vector<Asked> asked = running_mains(before);
        if (asked.empty())
            throw Error(fmt::format("no job is running in {}; `stepleak report {}` shows what was recorded",
                                    dump_, shell_word(dump_)));

        // Each node may have a folder of its own.
        std::set<fs::path> folders;
        for (const Asked& one : asked) folders.insert(fs::path(one.member.info.path).parent_path());
        std::ranges::for_each(folders, touch_request);
        const std::vector<Asked> silent = wait_for_answers(before, asked, limit);
        for (const Asked& one : asked) {
            const auto is_same = [&](const Asked& other) {
                return other.member.info.path == one.member.info.path;
            };
            if (std::ranges::none_of(silent, is_same)) analysis_.note_alive(one.member.info.path);
        }

        const Dump dump(dump_, analysis_.selection());
        const std::string arguments = analysis_.as_arguments();
        const RenderOptions options{.terminal = terminal_for(output_),
                                    .everything = everything_,
                                    .arguments = arguments,
                                    .dump = &dump};
        write_output(output_, format.write(analysis_.analyze(dump), options));
        if (silent.empty()) return exit_clean;
        print_message(fmt::format(
            "no answer from {} of {} (first: pid {}), so holders may be old or missing; a process answers "
            "when it next allocates and its main thread runs Python, so unless it has ended, raise --timeout",
            silent.size(), count_in_words(asked.size(), "process"), silent.front().member.info.pid));
        return exit_inconclusive;
    }

private:
    std::string dump_;
    std::string timeout_ = "30s";
    std::string format_;
    std::string output_;
    bool everything_ = false;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_snapshot_command() { return std::make_unique<SnapshotCommand>(); }

}  // namespace stepleak::analyzer

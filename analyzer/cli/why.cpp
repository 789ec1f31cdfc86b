#include "render/why.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "dump/error.hpp"
#include "explain/instances.hpp"
#include "model/run.hpp"
#include "model/timeline.hpp"
#include "render/formats.hpp"
#include "render/words.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_types = 30;
constexpr std::size_t max_groups = 10;

// Ranks mostly look alike, and a thousand of them would bury the answer.
constexpr std::size_t max_processes = 8;

// The report numbers its findings, and gives each an id.
bool looks_like_finding(std::string_view word) {
    const std::string_view digits = word.size() == 8 ? "0123456789abcdef" : "0123456789";
    return !word.empty() && word.find_first_not_of(digits) == std::string_view::npos;
}

std::string moment_in_words(const Process& process, const Timeline& timeline, SnapshotIndex index) {
    const Snapshot& snapshot = process.snapshots[index];
    if (snapshot.boundary == Boundary::exit) return "exit";
    if (snapshot.boundary == Boundary::mark) return "mark " + snapshot.label;
    for (const Unit unit : {Unit::step, Unit::trial}) {
        const double position = timeline.position(process, unit, index);
        if (position > 0) return fmt::format("{} {:.0f}", name_of(unit), position);
    }
    return fmt::format("{:.1f} s", timeline.position(process, Unit::second, index));
}

class WhyCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"FINDING|TYPE",
             "A finding's id or number, or names of types. With neither, the largest types are listed",
             &subjects_},
            {"-f,--format", "text or json (default: by the suffix of -o, else text)", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--pid", "For types: only this process", &pid_, "PID"},
            {"--at", "For types: use the last object graph up to this moment", &at_, "MOMENT"},
            {"--since", "For types: only objects allocated after this moment", &since_, "MOMENT"},
        };
        analysis_.add_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak why dump 1\n"
               "  stepleak why dump 7c1e90ab\n"
               "  stepleak why dump DTensorSpec\n"
               "  stepleak why dump Module Tensor --since trial:2 --format json";
    }

    int run() override {
        is_json_ = wants_json(format_, output_);
        const bool is_finding = subjects_.size() == 1 && looks_like_finding(subjects_.front());
        write_output(output_, is_finding ? explain_finding(subjects_.front()) : explain_types());
        return exit_clean;
    }

private:
    [[nodiscard]] std::string explain_finding(const std::string& name) const {
        if (!pid_.empty() || !at_.empty() || !since_.empty())
            throw Error("--pid, --at and --since apply to types: leave them out for a finding");
        Report report = analysis_.analyze(dump_);
        for (std::size_t i = 0; i < report.findings.size(); ++i) {
            if (report.findings[i].id != name && std::to_string(i + 1) != name) continue;
            report.findings = {Finding(report.findings[i])};
            return is_json_ ? render_json(report, {}) : render_finding_text(report.findings.front());
        }
        throw Error(fmt::format("{} has no finding {}: `stepleak report {} --all{}` lists them", dump_, name,
                                shell_word(dump_), analysis_.as_arguments()));
    }

    [[nodiscard]] std::vector<Member> choose_members(const Settings& settings) const {
        std::vector<Member> members = open_run(dump_, settings).members;
        if (pid_.empty()) return members;
        std::erase_if(members, [&](const Member& member) { return std::to_string(member.info.pid) != pid_; });
        if (members.empty())
            throw Error(fmt::format("{} has no process {}: `stepleak report {} --format json` lists them",
                                    dump_, pid_, shell_word(dump_)));
        return members;
    }

    [[nodiscard]] std::string explain_types() const {
        const Settings settings = analysis_.settings();
        Symbolizer symbolizer(settings.symbol_folders);
        std::vector<TypeAnswer> answers;
        std::vector<std::string> unanswered;
        std::string obstacle = fmt::format(
            "{} has no object graph{}: one is taken when a Python process seems to grow, or on `stepleak "
            "snapshot`",
            dump_, at_.empty() ? "" : " up to " + at_);
        for (const Member& member : choose_members(settings)) {
            if (answers.size() == max_processes) {
                print_message(
                    fmt::format("only the first {} processes are shown: choose others with --ranks or --pid",
                                max_processes));
                break;
            }
            // A worker may lack a moment that its parent has, and one damaged graph hides no other.
            try {
                if (auto found = answer(member, settings, symbolizer)) answers.push_back(std::move(*found));
            } catch (const Error& error) {
                obstacle = fmt::format("process {}: {}", member.info.pid, error.what());
                if (member.role == Role::main && unanswered.size() < max_processes)
                    unanswered.push_back(obstacle);
            }
        }
        if (answers.empty()) throw Error(obstacle);
        for (const std::string& reason : unanswered) print_message(reason);
        return is_json_ ? render_types_json(answers) : render_types_text(answers);
    }

    std::optional<TypeAnswer> answer(const Member& member, const Settings& settings,
                                     Symbolizer& symbolizer) const {
        const Process process = load_process(member.info.path);
        std::vector<StoredGraph> graphs = stored_graphs(process);
        if (graphs.empty()) return std::nullopt;
        const Timeline timeline = make_timeline(process, settings);
        const SnapshotIndex last = find_snapshot(process, timeline, at_.empty() ? "end" : at_);
        std::erase_if(graphs, [&](const StoredGraph& graph) { return graph.snapshot > last; });
        if (graphs.empty()) return std::nullopt;
        std::optional<std::uint32_t> since;
        if (!since_.empty()) since = process.snapshots[find_snapshot(process, timeline, since_)].sequence;

        const Ownership owners(load_graph(process, graphs.back()), process.info);
        TypeAnswer found{member.info.pid,
                         member.rank,
                         member.role,
                         moment_in_words(process, timeline, graphs.back().snapshot),
                         owners.graph.truncated,
                         count_types(owners.graph, subjects_),
                         {}};
        found.live.resize(std::min(found.live.size(), max_types));
        if (subjects_.empty()) return found;
        for (InstanceGroup& group : group_instances(owners, subjects_, since, max_groups)) {
            const SiteHistory* site = process.site(group.site);
            found.groups.push_back({std::move(group), site != nullptr
                                                          ? symbolizer.frames(process, site->stack)
                                                          : std::vector<Frame>{}});
        }
        return found;
    }

    std::string dump_;
    std::vector<std::string> subjects_;
    std::string format_;
    std::string output_;
    bool is_json_ = false;
    std::string pid_;
    std::string at_;
    std::string since_;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace stepleak::analyzer

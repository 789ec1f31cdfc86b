#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/finding_search.hpp"
#include "cli/output.hpp"
#include "holders/doubtful_pointers.hpp"
#include "holders/instances.hpp"
#include "output/formats.hpp"
#include "output/why.hpp"
#include "output/words.hpp"
#include "run/dump.hpp"
#include "run/timeline.hpp"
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
            {"DIR", "The dump", &path_, "", true},
            {"FINDING|TYPE",
             "A finding's id or number, or names of types. With neither, the largest types are listed",
             &subjects_},
            {"-f,--format", "text or json (default: by the suffix of -o, else text)", &format_, "NAME"},
            {"-o,--output", "Write to this file", &output_, "FILE"},
            {"--all", "Show every frame of a stack, with none folded", &everything_},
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
        dump_.emplace(path_, analysis_.selection());
        const bool is_finding = subjects_.size() == 1 && looks_like_finding(subjects_.front());
        write_output(output_, is_finding ? explain_finding(subjects_.front()) : explain_types());
        return exit_clean;
    }

private:
    // Judging the dump takes far longer than reading a graph, so it waits until it is needed.
    const Report& report() {
        if (!report_) report_ = analysis_.analyze(*dump_);
        return *report_;
    }

    [[nodiscard]] RenderOptions render_options() const {
        return {.terminal = terminal_for(output_), .everything = everything_};
    }

    [[nodiscard]] std::string ask_for(const std::string& subject) const {
        return fmt::format("`stepleak why {} {}{}`", shell_word(path_), shell_word(subject),
                           analysis_.as_arguments());
    }

    std::string explain_finding(const std::string& name) {
        if (!pid_.empty() || !at_.empty() || !since_.empty())
            throw Error("--pid, --at and --since apply to types: leave them out for a finding");
        const Finding* finding = named_finding(report(), name);
        if (finding == nullptr) {
            const Finding* near = finding_like(report(), name);
            throw Error(fmt::format("{} has no finding {}: {}", path_, name,
                                    near != nullptr
                                        ? fmt::format("did you mean {}?", ask_for(near->id))
                                        : fmt::format("`stepleak report {} --all{}` lists them",
                                                      shell_word(path_), analysis_.as_arguments())));
        }
        if (!is_json_) return render_finding_text(*finding, render_options());
        Report alone = report();
        alone.findings = {*finding};
        return render_json(alone, {});
    }

    [[nodiscard]] std::vector<std::size_t> choose_members() const {
        std::vector<std::size_t> chosen;
        for (std::size_t index = 0; index < dump_->members().size(); ++index) {
            if (pid_.empty() || std::to_string(dump_->members()[index].info.pid) == pid_)
                chosen.push_back(index);
        }
        if (chosen.empty() && !pid_.empty())
            throw Error(fmt::format("{} has no process {}: `stepleak report {} --format json` lists them",
                                    path_, pid_, shell_word(path_)));
        return chosen;
    }

    // What was meant by the words that name no live type.
    std::vector<std::string> hints() {
        std::vector<std::string> lines;
        for (const std::string& subject : subjects_) {
            if (live_subjects_.contains(subject)) continue;
            const Finding* finding = finding_like(report(), subject);
            const std::string& meant = finding != nullptr ? finding->id : closest_types_[subject];
            if (!meant.empty())
                lines.push_back(fmt::format("For '{}', did you mean {}?", subject, ask_for(meant)));
        }
        return lines;
    }

    std::string explain_types() {
        std::vector<TypeAnswer> answers;
        std::vector<std::string> unanswered;
        std::string obstacle = fmt::format(
            "{} has no object graph{}: one is taken when a Python process seems to grow, or on `stepleak "
            "snapshot`",
            path_, at_.empty() ? "" : " up to " + at_);
        for (const std::size_t index : choose_members()) {
            const Member& member = dump_->members()[index];
            if (answers.size() == max_processes) {
                print_message(
                    fmt::format("only the first {} processes are shown: choose others with --ranks or --pid",
                                max_processes));
                break;
            }
            // A worker may lack a moment that its parent has, and one damaged graph hides no other.
            try {
                if (auto found = answer(index)) answers.push_back(std::move(*found));
            } catch (const Error& error) {
                obstacle = fmt::format("process {}: {}", member.info.pid, error.what());
                if (member.role == Role::main && unanswered.size() < max_processes)
                    unanswered.push_back(obstacle);
            }
        }
        if (answers.empty()) {
            for (const std::string& hint : hints()) obstacle += ". " + hint;
            throw Error(obstacle);
        }
        for (const std::string& reason : unanswered) print_message(reason);
        if (is_json_) return render_types_json(answers);
        for (TypeAnswer& found : answers) {
            for (ShownGroup& shown : found.groups)
                shown.finding = finding_behind(report(), found.process, shown.group.holder);
        }
        return render_types_text(answers, hints(), render_options());
    }

    void look_up_subjects(const Graph& graph) {
        for (const std::string& subject : subjects_) {
            if (!count_types(graph, std::span(&subject, 1)).empty()) {
                live_subjects_.insert(subject);
            } else if (!is_json_ && closest_types_[subject].empty()) {
                closest_types_[subject] = closest_type(graph, subject);
            }
        }
    }

    [[nodiscard]] std::string why_no_groups(const TypeAnswer& found, bool graph_is_older) const {
        if (!graph_is_older) return fmt::format("None is known to have been allocated after {}.", since_);
        std::string remark = fmt::format(
            "The object graph is from {}, so it has nothing that was allocated after {}. Choose an earlier "
            "--since, or get a later graph with `stepleak snapshot` while the job runs.",
            found.moment, since_);
        if (is_json_) print_message(fmt::format("process {}: {}", found.pid, remark));
        return remark;
    }

    std::optional<TypeAnswer> answer(std::size_t index) {
        const Member& member = dump_->members()[index];
        const Process process = dump_->load(member);
        std::vector<StoredGraph> graphs = process.graphs;
        if (graphs.empty()) return std::nullopt;
        const Timeline timeline = dump_->timeline(member, process);
        const SnapshotIndex last = find_snapshot(process, timeline, at_.empty() ? "end" : at_);
        std::erase_if(graphs, [&](const StoredGraph& graph) { return graph.snapshot > last; });
        if (graphs.empty()) return std::nullopt;
        std::optional<std::uint32_t> since;
        if (!since_.empty()) since = process.snapshots[find_snapshot(process, timeline, since_)].sequence;

        const Ownership owners(load_without_doubtful_pointers(process, graphs.back()), process.info);
        TypeAnswer found;
        found.process = index;
        found.pid = member.info.pid;
        found.rank = member.rank;
        found.role = member.role;
        found.moment = moment_in_words(process, timeline, graphs.back().snapshot);
        found.truncated = owners.graph.truncated;
        found.live = count_types(owners.graph, subjects_);
        found.live.resize(std::min(found.live.size(), max_types));
        if (subjects_.empty()) return found;
        look_up_subjects(owners.graph);
        for (InstanceGroup& group : group_instances(owners, subjects_, since, max_groups)) {
            const SiteHistory* site = process.site(group.site);
            found.groups.push_back({std::move(group), site != nullptr
                                                          ? dump_->symbolizer().frames(process, site->stack)
                                                          : std::vector<Frame>{}});
        }
        if (since && found.groups.empty() && !found.live.empty())
            found.remark = why_no_groups(found, graphs.back().sequence <= *since);
        return found;
    }

    std::string path_;
    std::optional<Dump> dump_;
    std::vector<std::string> subjects_;
    std::string format_;
    std::string output_;
    bool is_json_ = false;
    bool everything_ = false;
    std::optional<Report> report_;
    std::set<std::string> live_subjects_;
    std::map<std::string, std::string> closest_types_;
    std::string pid_;
    std::string at_;
    std::string since_;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace stepleak::analyzer

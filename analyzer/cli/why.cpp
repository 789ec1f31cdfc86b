// `why` explains a finding, or says who holds the live objects of some types.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "findings/finding_search.hpp"
#include "holders/doubtful_pointers.hpp"
#include "holders/instances.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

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

GraphMoment moment_of(const Process& process, const Timeline& timeline, SnapshotIndex index) {
    const Snapshot& snapshot = process.snapshots[index];
    const auto position = [&](Unit unit) { return timeline.position(process, unit, index); };
    Unit unit = position(Unit::trial) > 0 ? Unit::trial : Unit::second;
    if (position(Unit::step) > 0) unit = Unit::step;
    return {snapshot.boundary, snapshot.label, unit, position(unit)};
}

class Why {
public:
    explicit Why(const Arguments& given)
        : given_(given), is_json_(wants_json(given)), dump_(given.dump, given.selection()) {}

    std::string explain() {
        const bool is_finding = given_.subjects.size() == 1 && looks_like_finding(given_.subjects.front());
        return is_finding ? explain_finding(given_.subjects.front()) : explain_types();
    }

private:
    // Judging the dump takes far longer than reading a graph, so it waits until it is needed.
    const Report& report() {
        if (!report_) report_ = judge(dump_, given_.read_policy(dump_.domains()));
        return *report_;
    }

    std::string explain_finding(const std::string& name) {
        if (!given_.pid.empty() || !given_.at.empty() || !given_.since.empty())
            throw Error("--pid, --at and --since apply to types: leave them out for a finding");
        const Finding* finding = named_finding(report(), name);
        if (finding == nullptr) {
            const Finding* near = finding_like(report(), name);
            const std::string remedy =
                near != nullptr
                    ? fmt::format("did you mean `{}`?", why_line(given_.dump, near->id, given_.to_repeat))
                    : fmt::format("`stepleak report {} --all{}` lists them", dump_word(given_.dump),
                                  given_.to_repeat);
            throw Error(fmt::format("{} has no finding {}: {}", given_.dump, name, remedy));
        }
        if (!is_json_) return render_finding_text(*finding, render_options(given_));
        Report alone = report();
        alone.findings = {*finding};
        return render_json(alone, {});
    }

    [[nodiscard]] std::vector<std::size_t> choose_members() const {
        std::vector<std::size_t> chosen;
        for (std::size_t index = 0; index < dump_.members().size(); ++index) {
            if (given_.pid.empty() || std::to_string(dump_.members()[index].info.pid) == given_.pid)
                chosen.push_back(index);
        }
        if (chosen.empty() && !given_.pid.empty())
            throw Error(fmt::format("{} has no process {}: `stepleak report {} --format json` lists them",
                                    given_.dump, given_.pid, dump_word(given_.dump)));
        return chosen;
    }

    // What was meant by the words that name no live type.
    std::vector<Hint> hints() {
        std::vector<Hint> found;
        for (const std::string& subject : given_.subjects) {
            if (live_subjects_.contains(subject)) continue;
            const Finding* finding = finding_like(report(), subject);
            const std::string& meant = finding != nullptr ? finding->id : closest_types_[subject];
            if (!meant.empty()) found.push_back({subject, why_line(given_.dump, meant, given_.to_repeat)});
        }
        return found;
    }

    std::string explain_types() {
        std::vector<TypeAnswer> answers;
        std::vector<std::string> unanswered;
        std::string obstacle = fmt::format(
            "{} has no object graph{}: one is taken when a Python process seems to grow, or on `stepleak "
            "snapshot`",
            given_.dump, given_.at.empty() ? "" : " up to " + given_.at);
        for (const std::size_t index : choose_members()) {
            const Member& member = dump_.members()[index];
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
            for (const Hint& hint : hints()) obstacle += ". " + hint_in_words(hint);
            throw Error(obstacle);
        }
        for (const std::string& reason : unanswered) print_message(reason);
        if (is_json_) return render_types_json(answers);
        for (TypeAnswer& found : answers) {
            for (ShownGroup& shown : found.groups)
                shown.finding = finding_behind(report(), found.process, shown.group.holder);
        }
        return render_types_text(answers, hints(), render_options(given_));
    }

    void look_up_subjects(const Graph& graph) {
        for (const std::string& subject : given_.subjects) {
            if (!count_types(graph, std::span(&subject, 1)).empty()) {
                live_subjects_.insert(subject);
            } else if (!is_json_ && closest_types_[subject].empty()) {
                closest_types_[subject] = closest_type(graph, subject);
            }
        }
    }

    std::optional<TypeAnswer> answer(std::size_t index) {
        const Member& member = dump_.members()[index];
        const Process process = dump_.load(member);
        std::vector<StoredGraph> graphs = process.graphs;
        if (graphs.empty()) return std::nullopt;
        const Timeline timeline = dump_.timeline(member, process);
        const SnapshotIndex last = find_snapshot(process, timeline, given_.at.empty() ? "end" : given_.at);
        std::erase_if(graphs, [&](const StoredGraph& graph) { return graph.snapshot > last; });
        if (graphs.empty()) return std::nullopt;
        std::optional<std::uint32_t> since;
        if (!given_.since.empty())
            since = process.snapshots[find_snapshot(process, timeline, given_.since)].sequence;

        const Ownership owners(load_without_doubtful_pointers(process, graphs.back()), process.info);
        TypeAnswer found;
        found.process = index;
        found.pid = member.info.pid;
        found.rank = member.rank;
        found.role = member.role;
        found.moment = moment_of(process, timeline, graphs.back().snapshot);
        found.truncated = owners.graph.truncated;
        found.live = count_types(owners.graph, given_.subjects);
        found.live.resize(std::min(found.live.size(), max_types));
        if (given_.subjects.empty()) return found;
        look_up_subjects(owners.graph);
        for (InstanceGroup& group : group_instances(owners, given_.subjects, since, max_groups)) {
            const SiteHistory* site = process.site(group.site);
            found.groups.push_back({std::move(group), site != nullptr
                                                          ? dump_.symbolizer().frames(process, site->stack)
                                                          : std::vector<Frame>{}});
        }
        if (since && found.groups.empty() && !found.live.empty())
            found.none_since = {given_.since, graphs.back().sequence <= *since};
        if (is_json_ && found.none_since && found.none_since->graph_is_older)
            print_message(fmt::format("process {}: {}", found.pid, none_since_in_words(found)));
        return found;
    }

    const Arguments& given_;
    bool is_json_;
    Dump dump_;
    std::optional<Report> report_;
    std::set<std::string> live_subjects_;
    std::map<std::string, std::string> closest_types_;
};

}  // namespace

int why_command(const Arguments& given) {
    write_output(given.output, Why(given).explain());
    return exit_clean;
}

}  // namespace stepleak::analyzer

#include "detect/analysis.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "detect/examine.hpp"
#include "detect/gaps.hpp"
#include "detect/merger.hpp"
#include "dump/progress.hpp"
#include "model/parallel.hpp"
#include "model/run.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_remarks = 20;
constexpr std::size_t max_plateaus = 10;

// A child that lives through less of the job than this takes its memory with it, like the tooth of a saw.
constexpr double min_share_of_life = 0.55;

ProcessSummary summary_of(const Member& member) {
    const ProcessInfo& info = member.info;
    ProcessSummary summary;
    summary.path = info.path;
    summary.host = info.host;
    summary.pid = info.pid;
    summary.rank = member.rank;
    summary.role = member.role;
    for (const std::string& word : info.arguments) {
        if (summary.command.size() < 200)
            summary.command.append(summary.command.empty() ? "" : " ").append(word, 0, 200);
    }
    summary.seconds = seconds(info.duration_ns);
    summary.complete = member.complete;
    summary.exact = info.exact;
    return summary;
}

struct Outcome {
    std::size_t member = 0;
    Examination examination;
};

// Examines a main process and then the children that follow its steps, with one file in memory at a time.
// Families on different threads touch different members and summaries.
class Family {
public:
    Family(Run& run, const Settings& settings, Symbolizer& symbolizer, Report& report)
        : run_(run), settings_(settings), symbolizer_(symbolizer), report_(report) {}

    std::vector<Outcome> examine_all(std::size_t main, const std::vector<std::size_t>& children) && {
        examine_member(main, [&](const Process& process) {
            Timeline timeline = make_timeline(process, settings_);
            clock_ = step_clock(process, timeline);
            return timeline;
        });
        for (const std::size_t child : children) examine_child(run_.members[main].info, child);
        return std::move(outcomes_);
    }

private:
    template <typename MakeTimeline>
    Examination& examine_member(std::size_t index, const MakeTimeline& make) {
        Member& member = run_.members[index];
        ProcessSummary& summary = report_.processes[index];
        const Process process = load_process(member.info.path);
        member.info.damage = process.info.damage;
        summary.complete &= !process.info.damage.has_holes();
        const Timeline timeline = make(process);
        summary.steps = timeline.step_count;
        summary.trials = timeline.trial_count;
        summary.step_boundary = timeline.step_boundary;
        summary.trial_boundary = timeline.trial_boundary;
        return outcomes_
            .emplace_back(Outcome{index, examine(process, timeline, settings_, symbolizer_, summary)})
            .examination;
    }

    void examine_child(const ProcessInfo& main, std::size_t child) {
        const ProcessInfo& info = run_.members[child].info;
        if (clock_.size() < min_steps) {
            const bool lives_long = seconds(info.duration_ns) >=
                                    std::max(min_seconds, min_share_of_life * seconds(main.duration_ns));
            if (lives_long) examine_member(child, [](const Process&) { return Timeline{}; });
            return;
        }
        const double first = steps_done(clock_, info.monotonic_ns);
        const double last = steps_done(clock_, info.monotonic_ns + info.duration_ns);
        const double all = clock_.back().position;
        const bool lives_long = last - first >= min_share_of_life * all;
        const bool is_there_at_the_end = last - first >= min_steps && all - last <= (last - first) / 2;
        if (!lives_long && !is_there_at_the_end) return;
        Examination& examination =
            examine_member(child, [&](const Process& process) { return follow_steps(process, clock_); });
        // Its own clock says nothing more, since it waits whenever its parent does.
        std::erase_if(examination.findings,
                      [](const Finding& finding) { return finding.unit != Unit::step || finding.excuse; });
        if (lives_long || !has_forerunner(child)) return;
        for (Finding& finding : examination.findings) {
            finding.excuse = {"bounded", "it is freed when this short-lived process is replaced"};
        }
    }

    [[nodiscard]] bool has_forerunner(std::size_t child) const {
        const Member& member = run_.members[child];
        return std::any_of(run_.members.begin(), run_.members.end(), [&](const Member& other) {
            return other.role == member.role && other.parent == member.parent && !other.replaced &&
                   other.info.executable == member.info.executable &&
                   other.info.monotonic_ns + other.info.duration_ns < member.info.monotonic_ns;
        });
    }

    Run& run_;
    const Settings& settings_;
    Symbolizer& symbolizer_;
    Report& report_;
    StepClock clock_;
    std::vector<Outcome> outcomes_;
};

// A helper beside the job, such as a data server, follows the first main process of its host.
std::vector<std::vector<std::size_t>> children_of_mains(const Run& run) {
    std::vector<std::vector<std::size_t>> children;
    std::map<std::string_view, std::size_t> first_of_host;
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        if (member.role == Role::main) {
            children.emplace_back();
            first_of_host.try_emplace(member.info.host, index);
        } else if (member.main) {
            children.at(*member.main).push_back(index);
        } else if (member.role != Role::launcher && first_of_host.contains(member.info.host)) {
            children.at(first_of_host.at(member.info.host)).push_back(index);
        }
    }
    return children;
}

void add_remarks(std::vector<std::string>& lines, const std::vector<std::string>& more) {
    for (const std::string& line : more) {
        if (lines.size() < max_remarks && std::find(lines.begin(), lines.end(), line) == lines.end())
            lines.push_back(line);
    }
}

void add_plateaus(std::vector<Plateau>& plateaus, const std::vector<Plateau>& more) {
    for (const Plateau& plateau : more) {
        const auto same = std::find_if(plateaus.begin(), plateaus.end(),
                                       [&](const Plateau& own) { return own.where == plateau.where; });
        if (same == plateaus.end()) plateaus.push_back(plateau);
    }
    std::stable_sort(plateaus.begin(), plateaus.end(),
                     [](const Plateau& a, const Plateau& b) { return a.bytes > b.bytes; });
    plateaus.resize(std::min(plateaus.size(), max_plateaus));
}

}  // namespace

Report measure(const std::string& dump, const Settings& settings) {
    Run run = open_run(dump, settings);
    Report report;
    report.dump = dump;
    report.limits = settings.limits;
    report.gaps = run.gaps;
    report.warnings = run.warnings;
    std::transform(run.members.begin(), run.members.end(), std::back_inserter(report.processes), summary_of);

    Symbolizer symbolizer(settings.symbol_folders);
    Merger merger;
    const auto children = children_of_mains(run);
    const auto examine_family = [&](std::size_t main) {
        return Family(run, settings, symbolizer, report).examine_all(main, children[main]);
    };
    Progress progress("judging process", children.size());
    for_each_in_order(children.size(), examine_family, [&](std::vector<Outcome> outcomes) {
        progress.advance();
        for (auto& [member, examination] : outcomes) {
            for (Finding& finding : examination.findings) {
                finding.shares.front().process = member;
                merger.add(std::move(finding));
            }
            add_plateaus(report.levelled_off, examination.plateaus);
            add_remarks(report.notes, examination.notes);
            add_remarks(report.warnings, examination.warnings);
        }
    });

    report.findings = std::move(merger).finish(report);
    for (std::size_t main = 0; main < children.size(); ++main) {
        for (const auto& [unit, bytes] : report.processes[main].sensitivity) {
            report.sensitivity[unit] = std::max(report.sensitivity[unit], bytes);
        }
    }
    find_gaps(run, settings, report);
    add_remarks(report.warnings, symbolizer.warnings());
    return report;
}

}  // namespace stepleak::analyzer

#include "findings/analysis.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "findings/examine.hpp"
#include "findings/merger.hpp"
#include "findings/resources.hpp"
#include "run/dump.hpp"
#include "run/roles.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_plateaus = 10;

ProcessSummary summary_of(const Member& member) {
    const ProcessInfo& info = member.info;
    ProcessSummary summary;
    summary.damage = info.damage;
    summary.host = info.host;
    summary.pid = info.pid;
    summary.rank = member.rank;
    summary.role = member.role;
    summary.name = name_of(member);
    for (const std::string& word : without_programs(info.arguments)) {
        if (summary.command.size() < 200)
            summary.command.append(summary.command.empty() ? "" : " ").append(word, 0, 200);
    }
    summary.seconds = seconds(info.duration_ns);
    summary.start_ns = info.monotonic_ns;
    summary.has_ended = info.ended;
    summary.complete = member.complete;
    summary.exact = info.exact;
    return summary;
}

Provenance provenance_of(const Run& run) {
    Provenance provenance;
    Versions versions;
    for (const Member& member : run.members) {
        versions.insert(member.info.versions.begin(), member.info.versions.end());
        if (const std::string_view torch = member.info.property("torch"); !torch.empty())
            versions.try_emplace("torch", torch);
        if (provenance.python.empty()) provenance.python = member.info.property("python");
    }
    provenance.versions = std::make_shared<Versions>(std::move(versions));
    if (run.members.empty()) return provenance;
    // A worker that a cluster has started says less than the driver, whose child it is not.
    const auto own = std::ranges::find_if(
        run.members, [](const Member& one) { return one.info.property("role") != "managed"; });
    const bool is_managed = run.members.front().info.property("role") == "managed";
    const Member* top = is_managed && own != run.members.end() ? &*own : &run.members.front();
    for (std::size_t left = run.members.size();
         left > 0 && top->parent && !run.members[*top->parent].info.is_run_file(); --left)
        top = &run.members[*top->parent];
    provenance.wall_clock_ns = top->info.wall_clock_ns;
    provenance.command = without_programs(top->info.arguments);
    return provenance;
}

struct Outcome {
    std::size_t member = 0;
    Examination examination;
};

// Examines a main process and then the children that follow its steps, with one file in memory at a time.
// Families on different threads touch different summaries.
class Family {
public:
    Family(const Dump& dump, Report& report) : dump_(dump), run_(dump.run()), report_(report) {}

    std::vector<Outcome> examine_all(std::size_t main, const std::vector<std::size_t>& children) && {
        examine_member(main, [&](const Process& process) {
            Timeline timeline = make_timeline(process, dump_.selection());
            clock_ = step_clock(process, timeline);
            return timeline;
        });
        for (const std::size_t child : children) examine_child(run_.members[main].info, child);
        return std::move(outcomes_);
    }

private:
    template <typename MakeTimeline>
    Examination& examine_member(std::size_t index, const MakeTimeline& make) {
        ProcessSummary& summary = report_.processes[index];
        const Process process = dump_.load(run_.members[index]);
        summary.damage = process.info.damage;
        summary.complete &= !process.info.damage.has_holes();
        const Timeline timeline = make(process);
        summary.steps = timeline.step_count;
        summary.trials = timeline.trial_count;
        summary.boundaries = timeline.boundaries;
        const auto load_parent = [&]() -> std::optional<Process> {
            const std::optional<std::size_t> parent = run_.members[index].parent;
            return parent ? std::optional(dump_.load(run_.members[*parent])) : std::nullopt;
        };
        return outcomes_
            .emplace_back(Outcome{
                index, examine(process, timeline, report_.limits, dump_.symbolizer(), load_parent, summary)})
            .examination;
    }

    void examine_child(const ProcessInfo& main, std::size_t child) {
        const ProcessInfo& info = run_.members[child].info;
        const bool is_worker = run_.members[child].role == Role::worker;
        const double first = steps_done(clock_, info.monotonic_ns);
        const double last = steps_done(clock_, info.monotonic_ns + info.duration_ns);
        if (const StepKind* batches = info.steps_as(StepRole::worker);
            batches != nullptr && last - first < min_steps && batches->count >= min_steps) {
            // It serves an evaluation, or a loop that accumulates gradients.
            Selection own;
            own.steps = batches->name;
            examine_member(child, [&](const Process& process) { return make_timeline(process, own); });
            return;
        }
        if (const std::vector starts = starts_of_jobs(child); starts.size() > min_trials) {
            examine_member(child, [&](const Process& process) { return follow_trials(process, starts); });
            return;
        }
        if (clock_.size() < min_steps) {
            const bool lives_long =
                seconds(info.duration_ns) >=
                std::max(min_seconds, thresholds::min_life_share * seconds(main.duration_ns));
            if (lives_long) examine_member(child, [](const Process&) { return Timeline{}; });
            return;
        }
        const double all = clock_.back().position;
        // A worker's life is judged as if it were the whole run, since a longer epoch makes it longer.
        const bool lives_long = last - first >= (is_worker ? min_steps : thresholds::min_life_share * all);
        const bool is_there_at_the_end = last - first >= min_steps && all - last <= (last - first) / 2;
        if (!lives_long && !is_there_at_the_end) return;
        Examination& examination =
            examine_member(child, [&](const Process& process) { return follow_steps(process, clock_); });
        // Its own clock says nothing more, since it waits whenever its parent does.
        std::erase_if(examination.findings, [](const Finding& finding) {
            return finding.unit != Unit::step || (finding.excuse && !finding.excuse->is_bound());
        });
        // A forked child has no start-up that could look like growth.
        if (lives_long || info.origin == format::Origin::fork || !has_forerunner(child)) return;
        for (Finding& finding : examination.findings) {
            finding.excuse = Excuse{Excuse::Kind::short_lived_process};
        }
    }

    // When a launcher started each of the main processes that it ran one after the other.
    [[nodiscard]] std::vector<std::uint64_t> starts_of_jobs(std::size_t launcher) const {
        if (run_.members[launcher].role != Role::launcher) return {};
        std::multimap<std::uint64_t, std::uint64_t> lives;
        for (const Member& member : run_.members) {
            if (member.role == Role::main && member.parent == launcher)
                lives.emplace(member.info.monotonic_ns, member.info.monotonic_ns + member.info.duration_ns);
        }
        std::vector<std::uint64_t> starts;
        std::uint64_t busy_until = 0;
        for (const auto& [start, end] : lives) {
            if (start > busy_until) starts.push_back(start);
            busy_until = std::max(busy_until, end);
        }
        return starts;
    }

    [[nodiscard]] bool has_forerunner(std::size_t child) const {
        const Member& member = run_.members[child];
        return std::any_of(run_.members.begin(), run_.members.end(), [&](const Member& other) {
            return other.role == member.role && other.parent == member.parent && !other.replaced &&
                   other.info.executable == member.info.executable &&
                   other.info.monotonic_ns + other.info.duration_ns < member.info.monotonic_ns;
        });
    }

    const Dump& dump_;
    const Run& run_;
    Report& report_;
    StepClock clock_;
    std::vector<Outcome> outcomes_;
};

// A launcher, or a helper beside the job such as a data server, follows the first main process of its host.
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
        } else if (!member.info.is_run_file() && first_of_host.contains(member.info.host)) {
            children.at(first_of_host.at(member.info.host)).push_back(index);
        }
    }
    return children;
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

// Ranks and workers mostly hold the same.
void keep_largest_earlier_holders(Remarks& notes) {
    std::map<std::string, double> largest;
    for (const Remark& note : notes) {
        if (const auto* holder = std::get_if<remark::EarlierHolder>(&note))
            largest[holder->path] = std::max(largest[holder->path], holder->bytes);
    }
    std::erase_if(notes, [&](const Remark& note) {
        const auto* holder = std::get_if<remark::EarlierHolder>(&note);
        return holder != nullptr &&
               !(largest.contains(holder->path) && holder->bytes == largest[holder->path] &&
                 largest.erase(holder->path) == 1);
    });
}

}  // namespace

Report measure(const Dump& dump, const Limits& limits) {
    const Run& run = dump.run();
    Report report;
    report.dump = dump.path();
    report.limits = limits;
    report.provenance = provenance_of(run);
    report.gaps = run.gaps;
    report.warnings = run.warnings;
    std::transform(run.members.begin(), run.members.end(), std::back_inserter(report.processes), summary_of);

    Merger merger;
    const auto children = children_of_mains(run);
    const auto examine_family = [&](std::size_t main) {
        return Family(dump, report).examine_all(main, children[main]);
    };
    Progress progress("judging process", children.size());
    for_each_in_order(children.size(), dump.threads(), examine_family, [&](std::vector<Outcome> outcomes) {
        progress.advance();
        for (auto& [member, examination] : outcomes) {
            for (Finding& finding : examination.findings) {
                finding.shares.front().process = member;
                merger.add(std::move(finding));
            }
            add_plateaus(report.levelled_off, examination.plateaus);
            append(report.gaps, examination.gaps);
            append(report.notes, examination.notes);
            append(report.warnings, examination.warnings);
        }
    });

    keep_largest_earlier_holders(report.notes);
    report.findings = std::move(merger).finish(report);
    for (Finding& finding : report.findings) finding.versions = report.provenance.versions;
    for (std::size_t main = 0; main < children.size(); ++main) {
        for (const auto& [unit, bytes] : report.processes[main].sensitivity) {
            report.sensitivity[unit] = std::max(report.sensitivity[unit], bytes);
        }
    }
    sum_up_accounts(report);
    weigh_findings(report);
    return report;
}

}  // namespace stepleak::analyzer

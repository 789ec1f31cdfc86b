#include "detect/gaps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "model/liveness.hpp"
#include "model/timeline.hpp"
#include "model/user_code.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

// Says each thing once, however many processes it is true of.
class Remarks {
public:
    void add(const Member& member, const std::string& text) { subjects_[text].push_back(&member); }

    void append_to(std::vector<std::string>& lines, bool has_many_ranks) const {
        for (const auto& [text, members] : subjects_)
            lines.push_back(fmt::format("{}: {}", who(members, has_many_ranks), text));
    }

private:
    static std::string who(const std::vector<const Member*>& members, bool has_many_ranks) {
        std::set<int> ranks;
        for (const Member* member : members) {
            if (member->role == Role::main && member->rank) ranks.insert(*member->rank);
        }
        if (has_many_ranks && !ranks.empty()) return ranks_in_words(std::vector(ranks.begin(), ranks.end()));
        const ProcessInfo& info = members.front()->info;
        const std::string others = members.size() > 1 ? fmt::format(" and {} more", members.size() - 1) : "";
        return fmt::format("{} (pid {}){}", base_name(info.executable), info.pid, others);
    }

    std::map<std::string, std::vector<const Member*>> subjects_;
};

void report_damage(const Run& run, std::vector<std::string>& gaps) {
    constexpr std::size_t max_named = 5;
    std::size_t count = 0;
    for (const Member& member : run.members) {
        const Damage& damage = member.info.damage;
        if ((!damage.has_holes() && !damage.truncated) || ++count > max_named) continue;
        const std::string fault =
            damage.has_holes() ? fmt::format("damaged ({})", damage.first_fault) : "truncated";
        gaps.push_back(
            fmt::format("{} is {}, and only its intact records were used; copy it again or rerun the job",
                        member.info.path, fault));
    }
    if (count > max_named)
        gaps.push_back(fmt::format("{} more files are damaged or truncated", count - max_named));
}

// A script that only waits for the real job looks like a healthy program without steps. But it is told the
// processor time of its children, of which the dump then explains little.
void report_unrecorded_children(const Run& run, Remarks& gaps) {
    constexpr double least_seconds = 0.25;
    const auto time_of = [](const Member& member, std::string_view key) {
        return member.info.number_property(key).value_or(0) / 1000.0;
    };
    const auto family_time = [&](const Member& member) {
        return time_of(member, "cpu_ms") + time_of(member, "children_cpu_ms");
    };
    const auto head = std::ranges::max_element(run.members, {}, family_time);
    if (head == run.members.end()) return;
    double recorded = 0;
    std::vector<const Member*> all;
    for (const auto* members : {&run.members, &run.left_out}) {
        for (const Member& member : *members) all.push_back(&member);
    }
    for (const Member* one : all) {
        const Member& member = *one;
        const ProcessInfo& info = member.info;
        if (info.ended || member.replaced) {
            recorded += time_of(member, "cpu_ms");
        } else if (info.number_property("cpu_ms")) {
            recorded += 2 * time_of(member, "cpu_ms");  // It went on for a while after it last said so.
        } else if (info.duration_ns > head->info.duration_ns / 4) {
            return;  // It does not say what it took, and on many cores that could be all of it.
        } else {
            recorded += seconds(info.duration_ns);
        }
    }
    if (family_time(*head) - recorded <= std::max(recorded, least_seconds)) return;
    gaps.add(
        *head,
        "its children did most of the work and were not recorded; `stepleak doctor -- COMMAND` says why");
}

// A few forward calls say little about a program. A few updates or marked steps are a loop that was too
// short.
bool is_too_short(const Member& member, const ProcessSummary& summary, const Settings& settings) {
    if (summary.sensitivity.contains(Unit::step) || summary.sensitivity.contains(Unit::trial)) return false;
    const auto boundary = step_boundary(member.info, settings);
    return summary.sensitivity.empty() || (boundary && boundary != Boundary::forward);
}

std::string too_short_in_words(const ProcessSummary& summary, const Settings& settings) {
    std::vector<std::string> spans;
    spans.reserve(settings.warm_up.size());
    for (const auto& [unit, span] : settings.warm_up) spans.push_back(count_in_words(span, name_of(unit)));
    const std::string after = spans.empty() ? "" : " after the warm-up of " + joined(spans, " and ");
    if (summary.steps > 0) {
        return fmt::format(
            "too few steps ({}); a verdict needs {} steps or {} trials{}, so run the job longer",
            summary.steps, min_steps, min_trials, after);
    }
    return fmt::format(
        "too short, with no steps, {} and {:.0f} s; a verdict needs {} steps, {} trials or {} s{}, so run "
        "the job longer or mark its steps with stepleak_step()",
        count_in_words(static_cast<double>(summary.trials), "trial"), std::floor(summary.seconds), min_steps,
        min_trials, min_seconds, after);
}

std::string why_no_end(const Member& member, const Settings& settings) {
    if (settings.live_files.contains(member.info.path) || is_seen_running(member))
        return "the process is still running, so check again when it has ended";
    if (is_seen_gone(member))
        return "the process was killed, as by Ctrl-C or a crash, unless this copy of its file is truncated";
    return "the process was killed or is still running, or its file is truncated";
}

}  // namespace

void find_gaps(const Run& run, const Settings& settings, Report& report) {
    report.other_runs = run.other_runs;
    report_damage(run, report.gaps);
    Remarks gaps;
    Remarks warnings;
    if (!report.sensitivity.contains(Unit::step) && !report.sensitivity.contains(Unit::trial))
        report_unrecorded_children(run, gaps);
    std::set<std::optional<int>> ranks;
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        const bool is_job = member.role == Role::main || member.role == Role::worker;
        bool has_stopped = false;
        for (const auto& [severity, message] : member.info.problems) {
            const bool stops = severity == format::Severity::stopped;
            has_stopped |= stops;
            // Nothing tells how long a helper went on after that, or what it did.
            if (stops ? member.role != Role::launcher : is_job && severity == format::Severity::blind) {
                gaps.add(member, message);
            } else if (is_job || stops) {
                warnings.add(member, message);
            }
        }
        if (member.role != Role::main) continue;
        ranks.insert(member.rank);
        if (!member.complete && !member.info.ended && !has_stopped && !member.info.damage.truncated) {
            gaps.add(member, "the recording has no end; " + why_no_end(member, settings));
        }
        if (member.info.exit_status.value_or(0) != 0) {
            warnings.add(member, fmt::format("the job failed with status {}", *member.info.exit_status));
        }
        for (const auto& [unit, bytes] : report.processes[index].sensitivity) {
            if (bytes <= std::max(settings.limits.overall.at(unit), 1.0)) continue;
            gaps.add(member,
                     "small blocks were not traced, and their swings could hide a leak over the limit; "
                     "record with --exact");
        }
        if (is_too_short(member, report.processes[index], settings)) {
            gaps.add(member, too_short_in_words(report.processes[index], settings));
        }
    }
    gaps.append_to(report.gaps, ranks.size() > 1);
    warnings.append_to(report.warnings, ranks.size() > 1);
    if (ranks.empty() && report.gaps.empty()) {
        report.gaps.emplace_back(
            "nothing was recorded but launchers; `stepleak doctor -- COMMAND` says why the job was not");
    }
}

}  // namespace stepleak::analyzer

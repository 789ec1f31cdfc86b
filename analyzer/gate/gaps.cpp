#include "gate/gaps.hpp"

#include <algorithm>
#include <set>

#include "gate/failures.hpp"
#include "gate/waiting.hpp"
#include "run/children.hpp"
#include "run/roles.hpp"
#include "run/timeline.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using remark::Shortfall;

void report_damage(const Run& run, Report& report) {
    constexpr std::size_t max_named = 5;
    std::size_t count = 0;
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Damage& damage = report.processes[index].damage;
        const bool counts = run.members[index].restarted ? damage.has_holes() : damage.is_any();
        if (counts && ++count <= max_named)
            report.gaps.emplace_back(remark::DamagedFile{run.members[index].info.path, damage});
    }
    if (count > max_named) report.gaps.emplace_back(remark::MoreDamagedFiles{count - max_named});
}

// A script that only waits for the real job looks like a healthy program without steps. But it is told the
// processor time of its children, of which the dump then explains little.
const Member* find_parent_of_unrecorded(const Run& run) {
    constexpr double least_seconds = 0.25;
    const auto time_of = [](const Member& member, std::string_view key) {
        return member.info.number_property(key).value_or(0) / 1000.0;
    };
    const auto family_time = [&](const Member& member) {
        return time_of(member, "cpu_ms") + time_of(member, "children_cpu_ms");
    };
    const auto head = std::ranges::max_element(run.members, {}, family_time);
    if (head == run.members.end()) return nullptr;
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
            return nullptr;  // It does not say what it took, and on many cores that could be all of it.
        } else {
            recorded += seconds(info.duration_ns);
        }
    }
    return family_time(*head) - recorded > std::max(recorded, least_seconds) ? &*head : nullptr;
}

// A few forward calls say little about a program. A few updates or marked steps are a loop that was too
// short.
bool is_too_short(const Member& member, const ProcessSummary& summary, const Selection& selection) {
    if (summary.sensitivity.contains(Unit::step) || summary.sensitivity.contains(Unit::trial)) return false;
    const StepKind* kind = chosen_steps(member.info, selection);
    return summary.sensitivity.empty() || (kind != nullptr && kind->role != StepRole::call);
}

// A launcher's other children may be the ranks that were not chosen.
bool answers_for_children(const Member& member, const Selection& selection) {
    return !member.restarted && (!selection.ranks || member.role == Role::main || member.main);
}

remark::UnrecordedChildren sum_up(const std::vector<Child>& children) {
    const Child& busiest = *std::ranges::max_element(children, {}, &Child::processor_ms);
    return {children.size(), busiest.program, life_of(busiest)};
}

double shared_bytes_at_end(const Process& process) {
    double bytes = 0;
    for (const SiteHistory& site : process.sites) {
        if (site.pool.resource.kind == Resource::Kind::shared_memory &&
            !site.pool.holds(Contents::mappings) && !site.changes.empty())
            bytes += static_cast<double>(site.changes.back().live.bytes);
    }
    return bytes;
}

// A file outlives the child that wrote it, and nothing records whether it is deleted later. Gives one of the
// children if what they left would explain the growth of shared memory.
const Member* find_leaver_of_files(const Dump& dump, const Report& report) {
    for (const JobAccount& account : report.accounts) {
        if (account.resource.kind != Resource::Kind::shared_memory || !account.grows ||
            !account.rates.contains(Part::others))
            continue;
        const double gain = account.rates.at(Part::others) * account.units;
        if (gain < thresholds::min_drift_bytes) continue;
        double left = 0;
        for (const Member& member : dump.members()) {
            if (member.role != Role::helper || !member.info.ended || member.info.host != account.host)
                continue;
            left += shared_bytes_at_end(dump.load(member));
            if (left >= thresholds::main_share * gain) return &member;
        }
    }
    return nullptr;
}

}  // namespace

void find_gaps(const Dump& dump, Report& report) {
    const Run& run = dump.run();
    std::set<std::optional<int>> ranks;
    for (const Member& member : run.members) {
        if (member.role == Role::main) ranks.insert(member.rank);
    }
    const auto about = [&](const Member& member, auto what) {
        const bool is_a_rank = member.role == Role::main && ranks.size() > 1;
        return Remark(remark::AboutProcess{name_of(member).program, member.info.pid,
                                           is_a_rank ? member.rank : std::nullopt, std::move(what)});
    };
    report_damage(run, report);
    bool names_absent_children = false;
    for (const Member& member : run.members) {
        if (!answers_for_children(member, dump.selection())) continue;
        const std::vector<Child>& missing = member.missing_children;
        if (!missing.empty())
            report.gaps.push_back(
                about(member, remark::MissingChildren{missing.size(), missing.front().pid}));
        if (!member.unrecorded_children.empty())
            report.gaps.push_back(about(member, sum_up(member.unrecorded_children)));
        names_absent_children |= !missing.empty() || !member.unrecorded_children.empty();
    }
    if (!names_absent_children && !report.sensitivity.contains(Unit::step) &&
        !report.sensitivity.contains(Unit::trial)) {
        if (const Member* parent = find_parent_of_unrecorded(run)) {
            report.gaps.push_back(about(*parent, Shortfall::children_unrecorded));
        } else if (const std::optional wait = find_wait_for_other_job(dump)) {
            report.gaps.push_back(about(*wait->parent, remark::OnlyWaited{wait->program}));
        }
    }
    if (const Member* child = find_leaver_of_files(dump, report))
        report.gaps.push_back(about(*child, Shortfall::left_shared_files));
    const std::map<std::size_t, Failure> failures = find_failures(dump, report);
    for (const auto& [index, failure] : failures) {
        const Member& member = run.members[index];
        std::visit([&](auto what) { report.gaps.push_back(about(member, what)); }, failure);
    }
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        if (member.restarted) continue;
        const ProcessSummary& summary = report.processes[index];
        const bool is_job = member.role == Role::main || member.role == Role::worker;
        for (const Problem& problem : member.info.problems) {
            const bool stops = problem.severity == format::Severity::stopped;
            // Nothing tells how long a helper went on after that, or what it did.
            if (stops ? member.role != Role::launcher
                      : is_job && problem.severity == format::Severity::blind) {
                report.gaps.push_back(about(member, problem));
            } else if (is_job || stops) {
                report.warnings.push_back(about(member, problem));
            }
        }
        if (member.role != Role::main) continue;
        const auto is_over_limit = [&](const auto& entry) {
            return entry.second > std::max(report.limits.overall.at(entry.first), 1.0);
        };
        if (std::ranges::any_of(summary.sensitivity, is_over_limit))
            report.gaps.push_back(about(member, Shortfall::small_blocks_untraced));
        // To run a job for longer does not help if it crashes.
        const bool has_failed = failures.contains(index) && member.ending && member.ending->is_failure();
        if (!has_failed && is_too_short(member, summary, dump.selection()))
            report.gaps.push_back(about(member, remark::TooShort{summary.steps, summary.trials,
                                                                 summary.seconds, report.limits.warm_up}));
    }
    if (ranks.empty() && report.gaps.empty()) report.gaps.emplace_back(remark::Plain::only_launchers);
}

}  // namespace stepleak::analyzer

#include "gate/failures.hpp"

#include <algorithm>
#include <set>

#include "run/liveness.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

using remark::Shortfall;

bool has_failed(const Member& member) { return member.ending && member.ending->is_failure(); }

bool ran_out_of_memory(const Member& member, const ProcessSummary& summary) {
    if (summary.accounts.out_of_memory) return !summary.accounts.out_of_memory->survived;
    // A short-lived process is not examined.
    return member.role != Role::main && member.info.count(Boundary::out_of_memory) > 0 && has_failed(member);
}

std::optional<Failure> failure_of(const Member& member, const ProcessSummary& summary,
                                  const Selection& selection) {
    const ProcessInfo& info = member.info;
    if (member.ending && member.ending->is_failure() && (info.ended || !member.complete))
        return remark::JobFailed{member.ending->status, member.ending->signal};
    // The shim's problem or the damage says why there is no end.
    if (member.complete || info.ended || info.has_stopped_recording() || summary.damage.truncated) return {};
    if (member.ending && member.ending->is_stop) return {};
    if (member.ending)
        return member.role == Role::main ? std::optional(Shortfall::left_recording) : std::nullopt;
    if (member.role != Role::main && is_own_ancestor(member)) return {};  // A script that checks its job.
    if (selection.live_files.contains(info.path) || is_seen_running(member)) return Shortfall::still_running;
    return is_seen_gone(member) ? Shortfall::killed : Shortfall::killed_or_running;
}

// Whose file goes on after the member's calls of exec.
std::size_t last_image(const Run& run, std::size_t index) {
    const ProcessInfo& info = run.members[index].info;
    if (!run.members[index].replaced) return index;
    const auto last = std::ranges::find_if(run.members, [&](const Member& other) {
        return !other.replaced && other.info.pid == info.pid && other.info.host == info.host &&
               other.info.start_ticks == info.start_ticks;
    });
    return last == run.members.end() ? index : static_cast<std::size_t>(last - run.members.begin());
}

// The top of each family speaks for the whole job. The launcher of a process that was stopped tells whether
// it gave up on the job.
std::set<std::size_t> answerable_launchers(const Run& run) {
    std::set<std::size_t> tops;
    std::set<std::size_t> launchers;
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        if (member.info.is_run_file()) launchers.insert(index);
        if (member.role != Role::main || member.restarted) continue;
        if (member.parent && member.ending && member.ending->is_stop &&
            has_failed(run.members[*member.parent]))
            launchers.insert(*member.parent);
        std::size_t top = index;
        while (run.members[top].parent && !run.members[*run.members[top].parent].info.is_run_file())
            top = *run.members[top].parent;
        tops.insert(top);
    }
    for (const std::size_t top : tops) launchers.insert(last_image(run, top));
    return launchers;
}

// Such as a trial's process that crashed before it had the steps of a main one.
bool is_failed_loop(const Member& member, const Selection& selection) {
    const StepKind* kind = chosen_steps(member.info, selection);
    return kind != nullptr && kind->role != StepRole::call && has_failed(member) &&
           !member.ending->was_killed_by_parent;
}

}  // namespace

std::map<std::size_t, Failure> find_failures(const Dump& dump, const Report& report) {
    const Run& run = dump.run();
    std::map<std::size_t, Failure> failures;
    const auto judge = [&](std::size_t index) {
        if (auto failure = failure_of(run.members[index], report.processes[index], dump.selection()))
            failures.emplace(index, *failure);
    };
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        if (member.restarted) continue;
        if (ran_out_of_memory(member, report.processes[index])) {
            failures.emplace(index, Shortfall::out_of_memory);
        } else if (member.role == Role::main) {
            judge(index);
        } else if (is_failed_loop(member, dump.selection())) {
            failures.emplace(index, remark::JobFailed{member.ending->status, member.ending->signal});
        }
    }
    // A launcher's failure mostly repeats that of its job, and the file of `stepleak run` that of a launcher.
    const std::set<std::size_t> launchers =
        failures.empty() ? answerable_launchers(run) : std::set<std::size_t>{};
    for (const bool run_files : {false, true}) {
        if (!failures.empty()) break;
        for (const std::size_t index : launchers) {
            if (run.members[index].info.is_run_file() == run_files) judge(index);
        }
    }
    return failures;
}

}  // namespace stepleak::analyzer

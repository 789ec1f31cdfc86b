#include "run/roles.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "run/timeline.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// These only wait for the job. Alone in a dump, they show that the job itself was not recorded.
bool only_launches(const ProcessInfo& info) {
    constexpr std::array<std::string_view, 24> programs = {
        "sh",     "bash",  "dash",    "zsh",     "ksh",     "fish", "busybox", "env",
        "time",   "nohup", "timeout", "sudo",    "su",      "make", "xargs",   "ssh",
        "docker", "srun",  "mpirun",  "mpiexec", "orterun", "uv",   "orted",   "prterun"};
    if (std::find(programs.begin(), programs.end(), base_name(info.executable)) != programs.end())
        return true;
    const auto end =
        info.arguments.begin() + static_cast<std::ptrdiff_t>(std::min<std::size_t>(info.arguments.size(), 3));
    return info.origin == format::Origin::exec &&
           std::any_of(info.arguments.begin(), end, [](const std::string& word) {
               return base_name(word) == "torchrun" || word == "torch.distributed.run" ||
                      word == "torch.distributed.launch";
           });
}

bool is_worker(const ProcessInfo& info) {
    return info.property("role") == "worker" || info.steps_as(StepRole::worker) != nullptr;
}

std::uint64_t steps_of(const ProcessInfo& info, const Selection& selection) {
    const StepKind* kind = chosen_steps(info, selection);
    return kind != nullptr ? kind->count : 0;
}

std::uint64_t trials_of(const ProcessInfo& info, const Selection& selection) {
    if (selection.trials == TrialChoice::none) return 0;
    if (selection.trials == TrialChoice::marks) return info.count(Boundary::mark);
    return std::max(info.trial_records, info.count(Boundary::explicit_trial));
}

// How plainly a process is the job itself.
enum class Claim : std::uint8_t { none, ran, ran_long, stepped, enough };

Claim claim_of(const Member& member, const Selection& selection) {
    const ProcessInfo& info = member.info;
    if (is_worker(info)) return Claim::none;
    const std::uint64_t steps = steps_of(info, selection);
    if (steps >= min_steps || trials_of(info, selection) >= min_trials) return Claim::enough;
    if (steps > 0) return Claim::stepped;
    if (only_launches(info)) return Claim::none;
    if (seconds(info.duration_ns) >= min_seconds) return Claim::ran_long;
    return member.replaced ? Claim::none : Claim::ran;
}

std::optional<int> rank_of(const Member& member) { return member.info.number_property("rank"); }

// Every process with a good claim is a main one, and each rank gets at least one.
void choose_mains(std::vector<Member>& members, const Selection& selection) {
    std::vector<Claim> claims;
    claims.reserve(members.size());
    for (const Member& member : members) claims.push_back(claim_of(member, selection));
    const auto merit = [&](std::size_t index) {
        const ProcessInfo& info = members[index].info;
        return std::tuple(claims[index], info.property("rank_source") == "torch.distributed",
                          info.duration_ns);
    };
    std::map<std::optional<int>, std::size_t> best_of_rank;
    for (std::size_t index = 0; index < members.size(); ++index) {
        std::size_t& best = best_of_rank.try_emplace(rank_of(members[index]), index).first->second;
        if (merit(index) > merit(best)) best = index;
    }
    const bool has_ranks = best_of_rank.rbegin()->first.has_value();
    for (std::size_t index = 0; index < members.size(); ++index) {
        const auto rank = rank_of(members[index]);
        const std::size_t best = best_of_rank.at(rank);
        const bool is_peer = claims[index] == claims[best] && claims[index] >= Claim::ran_long;
        const bool is_best = (index == best && claims[index] != Claim::none) || is_peer;
        if (claims[index] == Claim::enough || (is_best && (rank || !has_ranks)))
            members[index].role = Role::main;
    }
    if (has_ranks) return;
    for (Member& member : members) {
        if (member.role == Role::main) member.rank = 0;
    }
}

bool is_multiprocessing_child(const ProcessInfo& info) {
    return info.origin == format::Origin::fork || std::find(info.arguments.begin(), info.arguments.end(),
                                                            "--multiprocessing-fork") != info.arguments.end();
}

// Pools and loaders end their children with a signal once the work is done. A rank is never ended that way.
bool was_ended_by_parent(const std::vector<Member>& members, const Member& member) {
    if (!member.parent) return false;
    const Member& parent = members[*member.parent];
    if (member.role != Role::main) return parent.complete;
    const bool is_own_rank = rank_of(member) && rank_of(member) != rank_of(parent);
    if (is_own_rank || !parent.complete || parent.info.exit_status.value_or(0) != 0) return false;
    return parent.role == Role::main ||
           (is_multiprocessing_child(member.info) && !only_launches(parent.info));
}

bool is_complete(const std::vector<Member>& members, const Member& member) {
    const ProcessInfo& info = member.info;
    const bool stopped = std::any_of(info.problems.begin(), info.problems.end(), [](const Problem& problem) {
        return problem.severity == format::Severity::stopped;
    });
    if (stopped || info.damage.is_any()) return false;
    return info.ended || member.replaced || was_ended_by_parent(members, member);
}

}  // namespace

void assign_roles(std::vector<Member>& members, const Selection& selection) {
    if (members.empty()) return;
    choose_mains(members, selection);
    for (std::size_t index = members.size(); index-- > 0;) {
        const Member& member = members[index];
        if (!member.parent || (member.role != Role::main && member.role != Role::launcher)) continue;
        if (members[*member.parent].role != Role::main) members[*member.parent].role = Role::launcher;
    }
    for (Member& member : members) {
        if (member.role == Role::main) {
            if (!member.rank) member.rank = rank_of(member);
        } else if (member.parent && member.role != Role::launcher) {
            const Member& parent = members[*member.parent];
            member.main = parent.role == Role::main ? member.parent : parent.main;
            if (member.main) member.rank = members[*member.main].rank;
        }
        if (member.role == Role::helper && is_worker(member.info)) member.role = Role::worker;
        if (member.role == Role::helper && !member.main && only_launches(member.info))
            member.role = Role::launcher;
        member.complete = is_complete(members, member);
    }
}

}  // namespace stepleak::analyzer

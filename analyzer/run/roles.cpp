#include "run/roles.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "run/timeline.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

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
        if (members[index].restarted) continue;
        std::size_t& best = best_of_rank.try_emplace(rank_of(members[index]), index).first->second;
        if (merit(index) > merit(best)) best = index;
    }
    const bool has_ranks = !best_of_rank.empty() && best_of_rank.rbegin()->first.has_value();
    const Claim highest = std::ranges::max(claims);
    for (std::size_t index = 0; index < members.size(); ++index) {
        if (members[index].restarted) {
            // An attempt that hung at its start must not be judged by time, if the job has steps.
            if (claims[index] == highest && highest >= Claim::ran_long) members[index].role = Role::main;
            continue;
        }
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
    if (parent.info.is_run_file()) return false;
    if (member.role != Role::main) return parent.complete;
    if (member.ending && !member.ending->was_killed_by_parent) return false;
    const bool is_own_rank = rank_of(member) && rank_of(member) != rank_of(parent);
    if (is_own_rank || !parent.complete || (parent.ending && parent.ending->is_failure())) return false;
    return parent.role == Role::main ||
           (is_multiprocessing_child(member.info) && !only_launches(parent.info));
}

bool is_complete(const std::vector<Member>& members, const Member& member) {
    const ProcessInfo& info = member.info;
    if (info.has_stopped_recording() || info.damage.is_any()) return false;
    if (member.ending && member.ending->is_stop) return true;
    return info.ended || member.replaced || was_ended_by_parent(members, member);
}

// As `-c`, `-uc` and `-cCODE` do for Python, and `-ec` for a shell.
bool brings_program(std::string_view option) {
    const std::size_t end = option.find_first_not_of("BEIOPRSabdefilqsuvx", 1);
    return option.starts_with('-') && end != std::string_view::npos && option[end] == 'c';
}

bool is_interpreter(std::string_view word) {
    constexpr auto shells =
        std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh", "fish", "su"});
    return base_name(word).starts_with("python") || std::ranges::count(shells, base_name(word)) > 0;
}

}  // namespace

std::vector<std::string> without_programs(std::vector<std::string> command) {
    bool is_in_options = false;
    bool is_program_next = false;
    bool is_value_next = false;
    for (std::string& word : command) {
        if (std::exchange(is_program_next, false) || word.find('\n') != std::string::npos) {
            if (!word.starts_with("from multiprocessing.")) word = "...";  // That one is Python's own.
        } else if (is_in_options && brings_program(word)) {
            const std::size_t end = word.find('c') + 1;
            is_program_next = word.size() <= end + 1;
            if (!is_program_next) word = word.substr(0, end) + "...";
        } else if (!std::exchange(is_value_next, false)) {
            is_value_next = is_in_options && (word == "-X" || word == "-W" || word.ends_with('o'));
            is_in_options = is_interpreter(word) || (is_in_options && word.starts_with('-') && word != "-m");
        }
    }
    return command;
}

ProcessName name_of(const Member& member) {
    const ProcessInfo& info = member.info;
    ProcessName name{member.role, std::string(info.property("target")),
                     std::string(base_name(info.executable))};
    if (member.role == Role::main && rank_of(member)) name.target.clear();  // It goes by its rank.
    if (!name.program.starts_with("python")) return name;
    for (std::size_t i = 1; i < info.arguments.size() && !brings_program(info.arguments[i]); ++i) {
        const std::string& word = info.arguments[i];
        if (word == "-X" || word == "-W") ++i;
        if (word.starts_with('-')) continue;
        name.program = base_name(word);
        break;
    }
    return name;
}

bool only_submits(std::string_view program) {
    constexpr auto programs = std::to_array<std::string_view>({"sbatch", "qsub", "bsub", "condor_submit"});
    return std::ranges::count(programs, program) > 0;
}

bool starts_jobs_elsewhere(std::string_view program) {
    constexpr auto programs = std::to_array<std::string_view>({"ssh",
                                                               "rsh",
                                                               "pdsh",
                                                               "clush",
                                                               "srun",
                                                               "salloc",
                                                               "jsrun",
                                                               "aprun",
                                                               "flux",
                                                               "docker",
                                                               "podman",
                                                               "kubectl",
                                                               "mpirun",
                                                               "mpiexec",
                                                               "orterun",
                                                               "orted",
                                                               "prterun",
                                                               "prte",
                                                               "prted",
                                                               "prun",
                                                               "hydra_pmi_proxy",
                                                               "hydra_bstrap_proxy"});
    // As in mpiexec.hydra and mpirun.openmpi.
    const std::string_view name = program.starts_with("mpi") ? program.substr(0, program.find('.')) : program;
    return only_submits(name) || std::ranges::count(programs, name) > 0;
}

bool only_launches(const ProcessInfo& info) {
    constexpr auto programs =
        std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh", "fish", "busybox", "env", "time",
                                         "nohup", "timeout", "sudo", "su", "make", "xargs", "uv"});
    const std::string_view program = base_name(info.executable);
    return std::ranges::count(programs, program) > 0 || starts_jobs_elsewhere(program) ||
           is_elastic_launcher(info) || info.is_run_file();
}

bool is_elastic_launcher(const ProcessInfo& info) {
    const auto end =
        info.arguments.begin() + static_cast<std::ptrdiff_t>(std::min<std::size_t>(info.arguments.size(), 3));
    return info.origin == format::Origin::exec &&
           std::any_of(info.arguments.begin(), end, [](const std::string& word) {
               return base_name(word) == "torchrun" || word == "torch.distributed.run" ||
                      word == "torch.distributed.launch";
           });
}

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

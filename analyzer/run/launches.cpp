#include "run/launches.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "run/timeline.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// How far the clocks of two hosts may differ.
constexpr std::uint64_t clock_skew_ns = 600'000'000'000;

std::uint64_t end_of(const ProcessInfo& info) { return info.wall_clock_ns + info.duration_ns; }

// What one `stepleak run` or one preloaded command started, and later a run of several of these.
struct Group {
    std::vector<std::size_t> members;
    std::set<std::string> names;  // Tokens, or host and pid.
    std::set<std::string> hosts;
    std::set<std::string> folders;
    std::set<std::string> executables;
    std::set<int> ranks;
    std::string job;
    int world_size = 0;
    bool has_token = false;
    bool has_met = false;  // Its ranks joined a process group, so all the others ran at the same time.
    bool is_substantial = false;
    std::uint64_t start = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t end = 0;

    // Under `srun torchrun` the launchers have ranks too, in a smaller world than the job's.
    void add_rank(const ProcessInfo& info) {
        const auto rank = info.number_property("rank");
        const int size = info.number_property("world_size").value_or(0);
        if (!rank || size < world_size) return;
        if (size > world_size) ranks.clear();
        world_size = size;
        ranks.insert(*rank);
        job = info.property("job");
    }

    void add(const std::vector<Member>& all, std::size_t index) {
        const ProcessInfo& info = all[index].info;
        members.push_back(index);
        hosts.insert(info.host);
        folders.insert(std::filesystem::path(info.path).parent_path());
        executables.insert(info.executable);
        add_rank(info);
        has_token |= !info.run.empty();
        has_met |= info.property("rank_source") == "torch.distributed";
        is_substantial |= chosen_steps(info, {}) != nullptr || info.trial_records > 0 ||
                          info.count(Boundary::explicit_trial) > 0 ||
                          seconds(info.duration_ns) >= min_seconds;
        start = std::min(start, info.wall_clock_ns);
        end = std::max(end, end_of(info));
    }
};

template <typename Value>
bool intersect(const std::set<Value>& few, const std::set<Value>& many) {
    return std::any_of(few.begin(), few.end(), [&](const Value& value) { return many.contains(value); });
}

bool could_be_one_job(const Group& earlier, const Group& later) {
    const bool have_peers = !earlier.ranks.empty() && !later.ranks.empty() && earlier.world_size != 1;
    return have_peers && earlier.world_size == later.world_size && earlier.job == later.job &&
           !intersect(later.ranks, earlier.ranks);
}

bool ran_together(const Group& earlier, const Group& later) {
    if (later.start > earlier.end) return false;
    const bool both_anonymous = !earlier.has_token && !later.has_token;
    return could_be_one_job(earlier, later) ||
           (both_anonymous && (earlier.ranks.empty() || later.ranks.empty()));
}

bool completes(const Group& earlier, const Group& later) {
    if (!could_be_one_job(earlier, later)) return false;
    if (!earlier.has_met && !later.has_met) return true;
    return !intersect(later.hosts, earlier.hosts) && later.start <= earlier.end + clock_skew_ns;
}

// Adds each group to the latest earlier one that `belongs` accepts.
std::vector<Group> join(const std::vector<Member>& members, std::vector<Group> groups,
                        bool (*belongs)(const Group&, const Group&), std::size_t look_back) {
    std::stable_sort(groups.begin(), groups.end(),
                     [](const Group& a, const Group& b) { return a.start < b.start; });
    std::vector<Group> runs;
    for (Group& group : groups) {
        const auto oldest = runs.rbegin() + static_cast<std::ptrdiff_t>(std::min(look_back, runs.size()));
        const auto run = std::find_if(runs.rbegin(), oldest,
                                      [&](const Group& earlier) { return belongs(earlier, group); });
        if (run == oldest) {
            runs.push_back(std::move(group));
            continue;
        }
        for (const std::size_t index : group.members) run->add(members, index);
        run->names.merge(group.names);
    }
    return runs;
}

std::vector<Group> find_runs(const std::vector<Member>& members) {
    std::map<std::string, Group> launches;
    std::vector<std::string> names;
    for (const Member& member : members) {
        const ProcessInfo& info = member.info;
        std::string name = member.parent ? names[*member.parent] : info.run;
        if (name.empty()) name = fmt::format("{}-{}-{}", info.host, info.pid, info.start_ticks);
        launches[name].add(members, names.size());
        launches[name].names.insert(name);
        names.push_back(std::move(name));
    }
    std::vector<Group> groups;
    groups.reserve(launches.size());
    for (auto& entry : launches) groups.push_back(std::move(entry.second));
    return join(members, join(members, std::move(groups), ran_together, 64), completes, 1);
}

// With LD_PRELOAD exported, every later `ls` leaves a file too. A job that failed at its start does count.
std::size_t latest_run(const std::vector<Group>& runs) {
    const auto job =
        std::find_if(runs.rbegin(), runs.rend(), [](const Group& run) { return run.is_substantial; });
    const auto latest = std::find_if(runs.rbegin(), runs.rend(), [&](const Group& run) {
        return run.has_token || job == runs.rend() || intersect(run.executables, job->executables);
    });
    return static_cast<std::size_t>(runs.rend() - latest) - 1;
}

// The file of `stepleak run` has only the program's name.
const ProcessInfo& first_process(const std::vector<Member>& members, const Group& run) {
    const auto first = std::ranges::find_if(
        run.members, [&](std::size_t index) { return !members[index].info.is_run_file(); });
    return members[first != run.members.end() ? *first : run.members.front()].info;
}

remark::RunName name_of(const std::vector<Member>& members, const Group& run) {
    return {*run.names.begin(), first_process(members, run).arguments, *run.folders.begin(), run.start};
}

using Command = std::vector<std::string>;

// Each node or rank may have had other arguments.
std::set<Command> commands_of(const std::vector<Member>& members, const Group& run) {
    std::set<Command> commands;
    std::set<std::pair<std::string_view, std::string_view>> launches;
    const bool is_recorded = !first_process(members, run).is_run_file();
    for (const std::size_t index : run.members) {
        const ProcessInfo& info = members[index].info;
        if ((is_recorded && info.is_run_file()) || info.arguments.empty()) continue;
        if (!launches.emplace(info.host, info.run).second) continue;
        Command command = info.arguments;
        command.front() = std::string(base_name(command.front()));
        commands.insert(std::move(command));
    }
    return commands;
}

// The program, and its first argument that is no option.
Command script_of(const Command& command) {
    const auto word = std::find_if(command.begin() + 1, command.end(),
                                   [](const std::string& one) { return !one.starts_with('-'); });
    return {command.front(), word != command.end() ? *word : ""};
}

// A later run of a command replaces the earlier ones.
std::vector<OtherCommand> other_commands(const std::vector<Member>& members, const std::vector<Group>& runs,
                                         std::size_t chosen) {
    std::vector<OtherCommand> others;
    std::set<Command> later;
    std::set<Command> later_scripts;
    std::set<Command> later_programs;
    for (std::size_t index = chosen + 1; index-- > 0;) {
        const Group& run = runs[index];
        if (index != chosen && !run.has_token && !run.is_substantial) continue;
        const std::set<Command> commands = commands_of(members, run);
        const bool is_recorded = !first_process(members, run).is_run_file();
        if (index != chosen && !commands.empty() &&
            !intersect(commands, is_recorded ? later : later_programs)) {
            OtherCommand& other = others.emplace_back();
            other.name = name_of(members, run);
            other.script_ran_again = later_scripts.contains(script_of(*commands.begin()));
            for (const std::size_t member : run.members) other.files.push_back(members[member].info.path);
        }
        for (const Command& command : commands) {
            later.insert(command);
            later_scripts.insert(script_of(command));
            later_programs.insert({command.front()});
        }
    }
    return others;
}

// The latest first.
std::vector<remark::RunName> other_runs(const std::vector<Member>& members, const std::vector<Group>& runs,
                                        std::size_t except) {
    std::vector<remark::RunName> others;
    for (std::size_t index = runs.size(); index-- > 0;) {
        if (index != except && (runs[index].has_token || runs[index].is_substantial))
            others.push_back(name_of(members, runs[index]));
    }
    return others;
}

bool is_superseded(const Member& member, const Member& other) {
    const auto restart = member.info.number_property("restart");
    const auto other_restart = other.info.number_property("restart");
    if (!restart || !other_restart) return false;
    const bool are_siblings = member.parent && member.parent == other.parent;
    const bool follows = other.info.wall_clock_ns > end_of(member.info);
    if (*other_restart > *restart) {
        return are_siblings || follows || member.info.property("rank") == other.info.property("rank");
    }
    // An agent whose own workers were healthy restarts them without counting it.
    return are_siblings && follows && !member.info.ended && !member.replaced &&
           member.info.property("local_rank") == other.info.property("local_rank");
}

}  // namespace

void link_families(std::vector<Member>& members) {
    const auto age = [](const Member& member) {
        const ProcessInfo& info = member.info;
        return std::tie(info.host, info.monotonic_ns, info.pid, info.path);
    };
    std::sort(members.begin(), members.end(),
              [&](const Member& a, const Member& b) { return age(a) < age(b); });
    std::map<std::tuple<std::string_view, std::string_view, std::uint32_t>, std::size_t> latest;
    for (std::size_t index = 0; index < members.size(); ++index) {
        Member& member = members[index];
        const ProcessInfo& info = member.info;
        const auto same = latest.find({info.host, info.run, info.pid});
        const auto parent = latest.find({info.host, info.run, info.parent_pid});
        if (same != latest.end() && members[same->second].info.start_ticks == info.start_ticks &&
            !members[same->second].info.ended) {
            members[same->second].replaced = true;
            member.parent = members[same->second].parent;
        } else if (parent != latest.end()) {
            // A parent that had ended before is an older process with the same pid.
            const ProcessInfo& candidate = members[parent->second].info;
            if (!candidate.ended || end_of(candidate) + 1'000'000'000 >= info.wall_clock_ns)
                member.parent = parent->second;
        }
        if (info.pid != 0) latest[{info.host, info.run, info.pid}] = index;
    }
}

// A scheduler's variables number the pods or nodes, and a launcher on each gives its children ranks of their
// own.
void drop_launchers_ranks(std::vector<Member>& members) {
    const auto claim = [&](std::size_t index) {
        const ProcessInfo& info = members[index].info;
        return std::array{info.property("rank"), info.property("world_size"), info.property("local_rank"),
                          info.property("rank_source"), info.property("restart")};
    };
    // Lightning's first rank starts the others with its own command.
    const auto is_peer_of = [](const ProcessInfo& child, const ProcessInfo& parent) {
        return child.origin == format::Origin::exec && child.property("rank_source") != "torch.distributed" &&
               std::ranges::equal(std::span(child.arguments).subspan(child.arguments.empty() ? 0 : 1),
                                  std::span(parent.arguments).subspan(parent.arguments.empty() ? 0 : 1));
    };
    std::vector<bool> is_launchers(members.size());
    std::map<std::tuple<std::string_view, std::string_view, std::uint32_t>, std::size_t> next_program;
    for (std::size_t index = members.size(); index-- > 0;) {
        const Member& member = members[index];
        const std::string_view rank = member.info.property("rank");
        const std::size_t next =
            std::exchange(next_program[{member.info.host, member.info.run, member.info.pid}], index);
        if (member.replaced && (is_launchers[next] || members[next].info.property("rank") != rank))
            is_launchers[index] = true;
        if (!member.parent || rank.empty()) continue;
        // What a forked child inherits before it calls exec says nothing.
        const ProcessInfo& parent = members[*member.parent].info;
        if (!member.replaced &&
            (is_launchers[index] || (rank != parent.property("rank") && !is_peer_of(member.info, parent))))
            is_launchers[*member.parent] = true;
    }
    for (std::size_t index = 0; index < members.size(); ++index) {
        const auto& [info, parent] = std::tie(members[index].info, members[index].parent);
        const bool has_inherited_it = parent && is_launchers[*parent] && claim(index) == claim(*parent);
        is_launchers[index] = (is_launchers[index] || has_inherited_it) &&
                              chosen_steps(info, {}) == nullptr &&
                              info.property("rank_source") != "torch.distributed";
    }
    for (std::size_t index = 0; index < members.size(); ++index) {
        if (is_launchers[index]) members[index].info.properties.erase("rank");
    }
}

void leave_out(Run& run, const std::vector<bool>& keep) {
    std::vector<Member>& members = run.members;
    std::vector<std::optional<std::size_t>> moved(members.size());
    std::vector<Member> kept;
    for (std::size_t index = 0; index < members.size(); ++index) {
        if (keep[index]) moved[index] = kept.size();
        (keep[index] ? kept : run.left_out).push_back(std::move(members[index]));
    }
    for (Member& member : kept) {
        if (member.parent) member.parent = moved[*member.parent];
        if (member.main) member.main = moved[*member.main];
    }
    members = std::move(kept);
}

void choose_run(Run& run, const Selection& selection) {
    const std::vector<Group> runs = find_runs(run.members);
    std::size_t chosen = latest_run(runs);
    if (!selection.run.empty()) {
        const auto named = std::find_if(runs.begin(), runs.end(), [&](const Group& group) {
            return group.names.contains(selection.run);
        });
        if (named == runs.end())
            throw Refusal(remark::OtherRuns{selection.run, other_runs(run.members, runs, runs.size())});
        chosen = static_cast<std::size_t>(named - runs.begin());
    } else if (auto others = other_runs(run.members, runs, chosen); !others.empty()) {
        run.warnings.emplace_back(remark::OtherRuns{name_of(run.members, runs[chosen]), std::move(others)});
        run.other_commands = other_commands(run.members, runs, chosen);
    }
    if (first_process(run.members, runs[chosen]).is_run_file())
        run.gaps.emplace_back(remark::NothingRecorded{name_of(run.members, runs[chosen])});
    std::vector<bool> keep(run.members.size());
    for (const std::size_t index : runs[chosen].members) keep[index] = true;
    // A file whose first record is damaged could belong to any run.
    for (std::size_t index = 0; index < keep.size(); ++index)
        keep[index] = keep[index] || run.members[index].info.pid == 0;
    leave_out(run, keep);
    run.left_out.clear();
}

void mark_restarted_attempts(Run& run) {
    std::vector<Member>& members = run.members;
    std::vector<const Member*> attempts;
    const auto is_attempt = [&](const Member& member) {
        return !member.info.property("restart").empty() &&
               (!member.parent || members[*member.parent].info.property("restart").empty());
    };
    for (const Member& member : members) {
        if (is_attempt(member)) attempts.push_back(&member);
    }
    std::size_t count = 0;
    for (Member& member : members) {
        const bool is_old = is_attempt(member) &&
                            std::any_of(attempts.begin(), attempts.end(),
                                        [&](const Member* other) { return is_superseded(member, *other); });
        count += is_old && !member.replaced ? 1 : 0;
        member.restarted = is_old || (member.parent && members[*member.parent].restarted);
    }
    if (count > 0) run.warnings.emplace_back(remark::Restarted{count});
}

void drop_short_attempts(Run& run) {
    std::vector<bool> keep;
    std::vector<bool> leads_to_main(run.members.size());
    for (std::size_t index = run.members.size(); index-- > 0;) {
        const Member& member = run.members[index];
        if (member.role == Role::main) leads_to_main[index] = true;
        if (member.parent && leads_to_main[index]) leads_to_main[*member.parent] = true;
    }
    for (const Member& member : run.members) {
        const bool follows_main = member.main && run.members[*member.main].restarted;
        keep.push_back(!member.restarted || leads_to_main[keep.size()] || follows_main);
    }
    leave_out(run, keep);
}

}  // namespace stepleak::analyzer

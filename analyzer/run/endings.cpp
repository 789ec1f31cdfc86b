#include "run/endings.hpp"

#include <sys/wait.h>

#include <csignal>

#include "run/children.hpp"
#include "run/liveness.hpp"
#include "run/roles.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// How long a process may outlive its parent, when one signal has ended both.
constexpr std::uint64_t same_signal_ns = 1'000'000'000;

std::uint64_t last_snapshot_at(const ProcessInfo& info) { return info.monotonic_ns + info.duration_ns; }

std::optional<Ending> known_ending(const Member& member, const Relatives& relatives) {
    const ProcessInfo& info = member.info;
    if (member.replaced) return std::nullopt;
    Ending ending{.at_ns = last_snapshot_at(info)};
    if (const Sighting* sighting = relatives.end_of(info)) {
        const int status = sighting->child->wait_status.value_or(0);
        ending = {.status = WIFSIGNALED(status) ? 0 : WEXITSTATUS(status),
                  .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                  .at_ns = sighting->seen_at_ns(),
                  .was_killed_by_parent = sighting->child->was_killed_by_parent};
    } else if (info.exit_status) {
        ending.status = *info.exit_status;
    } else if (const auto signal = info.number_property("stop_signal"); signal && !is_seen_running(member)) {
        ending.signal = *signal;
    } else {
        return std::nullopt;
    }
    // The end record of `stepleak run` has its job's status.
    const bool has_program = info.is_run_file() && !info.arguments.empty();
    ending.is_stop =
        is_stop(ending.status, ending.signal, has_program ? info.arguments.front() : info.executable);
    return ending;
}

// Ray ends a healthy worker with status 1 or SIGKILL. If its work fails, so does the driver that waits for
// it.
void excuse_managed_end(Member& member) {
    if (!member.ending && !is_seen_running(member))
        member.ending = Ending{.at_ns = last_snapshot_at(member.info)};
    if (member.ending && member.ending->status <= 1 &&
        (member.ending->signal == 0 || member.ending->signal == SIGKILL))
        member.ending->is_stop = true;
}

bool was_told_to_stop(const Member& member) {
    return (member.ending && member.ending->is_stop) ||
           (member.info.is_run_file() && member.info.number_property("stop_signal"));
}

}  // namespace

bool is_stop(int status, int signal, std::string_view program) {
    constexpr int by_signal = 128;
    constexpr int timed_out = 124;
    if (signal == 0 && status == timed_out) return base_name(program) == "timeout";
    if (signal == 0) signal = status - by_signal;
    return signal == SIGTERM || signal == SIGINT;
}

void find_endings(std::vector<Member>& members) {
    const Relatives relatives(members);
    for (Member& member : members) {
        member.ending = known_ending(member, relatives);
        if (member.info.property("role") == "managed" && !member.replaced) excuse_managed_end(member);
    }

    std::vector<bool> has_stop_above(members.size());
    for (std::size_t index = 0; index < members.size(); ++index) {
        Member& member = members[index];
        if (!member.parent || member.replaced) continue;
        const Member& parent = members[*member.parent];
        has_stop_above[index] = has_stop_above[*member.parent] || was_told_to_stop(parent);
        if (member.ending) {
            // torchrun passes the signal on to its ranks, and then exits with 1.
            member.ending->is_stop |=
                has_stop_above[index] && member.ending->status == 1 && is_elastic_launcher(member.info);
        } else if (parent.ending && parent.ending->is_stop && parent.ending->signal != 0 &&
                   !member.info.ended && !is_seen_running(member) &&
                   last_snapshot_at(member.info) <= parent.ending->at_ns + same_signal_ns) {
            // A signal to the whole group leaves nobody to wait.
            member.ending = parent.ending;
        }
    }
    // A script passes on the status of its last command.
    for (std::size_t index = members.size(); index-- > 0;) {
        const Member& member = members[index];
        if (!member.parent || !member.ending || !member.ending->is_stop || member.ending->status == 0 ||
            member.info.property("role") == "managed")
            continue;
        Member& parent = members[*member.parent];
        if (parent.ending && parent.ending->status == member.ending->status && only_launches(parent.info))
            parent.ending->is_stop = true;
    }
}

}  // namespace stepleak::analyzer

#include "gate/waiting.hpp"

#include <algorithm>

#include "run/roles.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double idle_share_of_a_core = 0.05;
// A process that allocates gets a snapshot each second.
constexpr double shortest_silence = 2;

// From a moment to the process's end. Its processor time is recorded only when it has grown by a quarter.
bool is_idle_since(const ProcessInfo& info, std::uint64_t start_ns) {
    if (info.processor_times.empty()) return false;
    const auto next = info.processor_times.upper_bound(start_ns);
    const double before =
        next == info.processor_times.begin() ? 0 : static_cast<double>(std::prev(next)->second);
    const double since = (static_cast<double>(info.processor_times.rbegin()->second) - 1.25 * before) / 1000;
    return since < std::max(1.0, idle_share_of_a_core *
                                     seconds(info.duration_ns - std::min(start_ns, info.duration_ns)));
}

struct Activity {
    double seconds = 0;             // In which it was past its start-up, and allocated.
    std::uint64_t silent_from = 0;  // The longest time in which it did not.
    std::uint64_t silent_to = 0;
};

Activity activity_of(const Process& process) {
    Activity activity;
    std::uint64_t last = 0;
    for (const Snapshot& snapshot : process.snapshots) {
        const std::uint64_t from = std::exchange(last, std::max(last, snapshot.time_ns));
        if (last - from > activity.silent_to - activity.silent_from)
            std::tie(activity.silent_from, activity.silent_to) = std::pair(from, last);
        if (seconds(last - from) < shortest_silence && snapshot.coverage != format::Coverage::none)
            activity.seconds += seconds(last - from);
    }
    return activity;
}

// One that it has started with a known launcher, and then polled or waited for.
const Child* find_submission(const ProcessInfo& info) {
    for (const auto& [key, child] : info.children) {
        if (starts_jobs_elsewhere(child.program) &&
            child.start_ns + info.duration_ns / 3 < info.duration_ns && is_idle_since(info, child.start_ns))
            return &child;
    }
    return nullptr;
}

// One that did nothing here either, and whose end was what its parent waited for.
const Child* find_idle_child(const ProcessInfo& info, const Activity& activity) {
    const double silence = seconds(activity.silent_to - activity.silent_from);
    if (silence < shortest_silence || !is_idle_since(info, activity.silent_from)) return nullptr;
    for (const auto& [key, child] : info.children) {
        const bool spans_silence =
            seconds(child.start_ns) < seconds(activity.silent_from) + shortest_silence &&
            child.seen_ns > activity.silent_from + (activity.silent_to - activity.silent_from) / 2;
        const bool is_idle =
            static_cast<double>(child.processor_ms) / 1000 < std::max(1.0, idle_share_of_a_core * silence);
        if (spans_silence && is_idle && child.wait_status && !child.was_killed_by_parent) return &child;
    }
    return nullptr;
}

}  // namespace

std::optional<Wait> find_wait_for_other_job(const Dump& dump) {
    const std::vector<Member>& members = dump.members();
    const auto is_busy = [](const Member& member) {
        return member.role == Role::main && member.info.children.empty() && !is_idle_since(member.info, 0);
    };
    if (std::ranges::any_of(members, is_busy)) return std::nullopt;
    std::optional<Wait> wait;
    bool has_active_main = false;
    for (const Member& member : members) {
        if (member.role != Role::main && member.role != Role::launcher) continue;
        const Activity activity = activity_of(dump.load(member));
        if (member.role == Role::main) {
            if (const Child* child = find_submission(member.info)) return Wait{&member, child};
            has_active_main |= activity.seconds >= min_seconds / 2;
        }
        if (only_launches(member.info) || wait) continue;
        if (const Child* child = find_idle_child(member.info, activity)) wait = Wait{&member, child};
    }
    return has_active_main ? std::nullopt : wait;
}

}  // namespace stepleak::analyzer

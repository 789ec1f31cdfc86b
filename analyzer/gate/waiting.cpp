#include "gate/waiting.hpp"

#include <algorithm>

#include "run/children.hpp"
#include "run/roles.hpp"
#include "run/timeline.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// A process that allocates gets a snapshot each second.
constexpr double shortest_silence = 2;

bool is_idle(double processor_seconds, double seconds_passed) {
    constexpr double share_of_a_core = 0.05;
    return processor_seconds < std::max(1.0, share_of_a_core * seconds_passed);
}

// From a moment to the process's end. Its processor time is recorded only when it has grown by a quarter.
bool is_idle_since(const ProcessInfo& info, std::uint64_t start_ns) {
    if (info.processor_times.empty()) return false;
    const auto next = info.processor_times.upper_bound(start_ns);
    const double before =
        next == info.processor_times.begin() ? 0 : static_cast<double>(std::prev(next)->second);
    const double since = (static_cast<double>(info.processor_times.rbegin()->second) - 1.25 * before) / 1000;
    return is_idle(since, seconds(info.duration_ns - std::min(start_ns, info.duration_ns)));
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

// A known launcher that submits, that stays, or that is asked again and again. One short call of `docker` or
// `ssh` may be for anything.
const Child* find_submission(const ProcessInfo& info, double seconds_of_run) {
    constexpr int calls_of_polling = 3;
    int calls = 0;
    for (const auto& [key, child] : info.children) {
        if (!starts_jobs_elsewhere(child.program)) continue;
        if (only_submits(child.program) || ++calls == calls_of_polling || life_of(child) > seconds_of_run / 3)
            return &child;
    }
    return nullptr;
}

// Whether a main process was there for long after that moment of its host's clock, and none did much.
bool do_mains_idle_after(const std::vector<Member>& members, std::uint64_t moment_ns) {
    bool has_stayed = false;
    for (const Member& main : members) {
        if (main.role != Role::main) continue;
        const std::uint64_t start_ns = moment_ns - std::min(moment_ns, main.info.monotonic_ns);
        if (!is_idle_since(main.info, start_ns)) return false;
        has_stayed |= start_ns + main.info.duration_ns / 3 < main.info.duration_ns;
    }
    return has_stayed;
}

// One that did nothing here either, and whose end was what its parent waited for.
const Child* find_idle_child(const ProcessInfo& info, const Activity& activity) {
    const double silence = seconds(activity.silent_to - activity.silent_from);
    if (silence < shortest_silence || !is_idle_since(info, activity.silent_from)) return nullptr;
    for (const auto& [key, child] : info.children) {
        const double lead = seconds(activity.silent_from) - seconds(child.start_ns);
        const bool spans_silence =
            lead > -shortest_silence &&
            (lead < shortest_silence || silence > seconds(info.duration_ns) / 2) &&
            child.seen_ns > activity.silent_from + (activity.silent_to - activity.silent_from) / 2 &&
            seconds(child.seen_ns) < seconds(activity.silent_to) + shortest_silence;
        if (spans_silence && is_idle(static_cast<double>(child.processor_ms) / 1000, silence) &&
            child.wait_status && !child.was_killed_by_parent)
            return &child;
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
    std::uint64_t longest_ns = 0;
    for (const Member& member : members) longest_ns = std::max(longest_ns, member.info.duration_ns);
    for (const Member& member : members) {
        const Child* child = find_submission(member.info, seconds(longest_ns));
        if (child != nullptr && do_mains_idle_after(members, member.info.monotonic_ns + child->start_ns))
            return Wait{&member, child->program};
        // A shell's pipeline does not know its programs.
        const std::string_view own = base_name(member.info.executable);
        if (member.parent && only_submits(own) && do_mains_idle_after(members, member.info.monotonic_ns))
            return Wait{&members.front(), std::string(own)};
    }
    std::optional<Wait> wait;
    bool has_active_main = false;
    for (const Member& member : members) {
        if (member.role != Role::main && member.role != Role::launcher) continue;
        const Activity activity = activity_of(dump.load(member));
        has_active_main |= member.role == Role::main && activity.seconds >= min_seconds / 2;
        if (only_launches(member.info) || wait) continue;
        if (const Child* child = find_idle_child(member.info, activity)) wait = Wait{&member, child->program};
    }
    return has_active_main ? std::nullopt : wait;
}

}  // namespace stepleak::analyzer

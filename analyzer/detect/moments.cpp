#include "detect/moments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "dump/progress.hpp"
#include "model/run.hpp"
#include "model/timeline.hpp"

namespace stepleak::analyzer {
namespace {

// On the monotonic clock.
struct Times {
    std::optional<std::uint64_t> from_ns;
    std::uint64_t to_ns = 0;
};

struct Search {
    const std::optional<std::string>& from;
    const std::optional<std::string>& to;
    const Settings& settings;
    const MomentVisitor& visit;

    [[nodiscard]] Times visit_main(const ProcessInfo& info) const {
        const Process process = load_process(info.path);
        const Timeline timeline = make_timeline(process, settings);
        const auto first = from ? std::optional(find_snapshot(process, timeline, *from)) : std::nullopt;
        const SnapshotIndex second = to || timeline.steps.empty()
                                         ? find_snapshot(process, timeline, to.value_or("end"))
                                         : timeline.steps.back().snapshot;
        visit(process, first, second);
        const auto time_of = [&](SnapshotIndex index) {
            return process.info.monotonic_ns + process.snapshots[index].time_ns;
        };
        return {first ? std::optional(time_of(*first)) : std::nullopt, time_of(second)};
    }

    // A worker that never ended by itself is taken to live as long as its parent.
    void visit_worker(const ProcessInfo& info, const Times& times) const {
        const auto is_alive = [&](std::optional<std::uint64_t> time) {
            return time && *time >= info.monotonic_ns &&
                   (!info.ended || *time <= info.monotonic_ns + info.duration_ns);
        };
        if (!is_alive(times.from_ns) && !is_alive(times.to_ns)) return;
        const Process process = load_process(info.path);
        if (process.snapshots.empty()) return;
        const auto snapshot = [&](std::optional<std::uint64_t> time) {
            return is_alive(time) ? std::optional(snapshot_at_time(process, *time - info.monotonic_ns))
                                  : std::nullopt;
        };
        visit(process, snapshot(times.from_ns), snapshot(times.to_ns));
    }
};

}  // namespace

std::vector<std::string> visit_moments(const std::string& dump, const std::optional<std::string>& from,
                                       const std::optional<std::string>& to, const Settings& settings,
                                       const MomentVisitor& visit) {
    const Run run = open_run(dump, settings);
    std::vector<std::string> warnings = run.warnings;
    warnings.insert(warnings.end(), run.gaps.begin(), run.gaps.end());
    const MomentVisitor warn_and_visit = [&](const Process& process, auto first, auto second) {
        if (const Damage& damage = process.info.damage; damage.has_holes() || damage.truncated) {
            warnings.push_back(fmt::format("{} is {}, and only its intact records were used",
                                           process.info.path, damage.has_holes() ? "damaged" : "truncated"));
        }
        visit(process, first, second);
    };

    const Search search{from, to, settings, warn_and_visit};
    std::map<std::size_t, Times> times;
    std::string refusal;
    Progress progress("comparing process", run.members.size());
    for (std::size_t index = 0; index < run.members.size(); ++index, progress.advance()) {
        const Member& member = run.members[index];
        try {
            if (member.role == Role::main) times[index] = search.visit_main(member.info);
            if (member.role == Role::worker && member.main && times.contains(*member.main))
                search.visit_worker(member.info, times.at(*member.main));
        } catch (const Error& error) {
            if (refusal.empty()) refusal = error.what();
            warnings.push_back(fmt::format("pid {} is left out: {}", member.info.pid, error.what()));
        }
    }
    if (times.empty() && refusal.empty())
        refusal = run.gaps.empty() ? "nothing was recorded but launchers" : run.gaps.front();
    if (times.empty()) throw Error(refusal);
    return warnings;
}

void add_saturating(std::int64_t& sum, std::int64_t value) {
    constexpr std::int64_t limit = std::int64_t{1} << 61;
    sum = std::clamp(sum + value, -limit, limit);
}

}  // namespace stepleak::analyzer

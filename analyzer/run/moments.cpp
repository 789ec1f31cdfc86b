#include "run/moments.hpp"

#include <algorithm>
#include <map>

#include "base/progress.hpp"
#include "run/dump.hpp"
#include "run/timeline.hpp"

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
    const Dump& dump;
    const GainVisitor& visitor;
    Remarks& warnings;

    void visit(const Process& process, std::optional<SnapshotIndex> first,
               std::optional<SnapshotIndex> second) const {
        if (process.info.damage.is_any())
            warnings.emplace_back(remark::DamagedFile{process.info.path, process.info.damage});
        std::vector<Gain> gains;
        for (const SiteHistory& site : process.sites) {
            const Live before = first ? site.at(*first) : Live{};
            const Live after = second ? site.at(*second) : Live{};
            const Live gain{after.bytes - before.bytes, after.blocks - before.blocks};
            if (gain.bytes != 0 || gain.blocks != 0) gains.emplace_back(&site, gain);
        }
        visitor(process, gains);
    }

    [[nodiscard]] Times visit_main(const Member& member) const {
        const Process process = dump.load(member);
        const Timeline timeline = dump.timeline(member, process);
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
    void visit_worker(const Member& member, const Times& times) const {
        const ProcessInfo& info = member.info;
        const auto is_alive = [&](std::optional<std::uint64_t> time) {
            return time && *time >= info.monotonic_ns &&
                   (!info.ended || *time <= info.monotonic_ns + info.duration_ns);
        };
        if (!is_alive(times.from_ns) && !is_alive(times.to_ns)) return;
        const Process process = dump.load(member);
        if (process.snapshots.empty()) return;
        const auto snapshot = [&](std::optional<std::uint64_t> time) {
            return is_alive(time) ? std::optional(snapshot_at_time(process, *time - info.monotonic_ns))
                                  : std::nullopt;
        };
        visit(process, snapshot(times.from_ns), snapshot(times.to_ns));
    }
};

}  // namespace

Remarks visit_gains(const Dump& dump, const std::optional<std::string>& from,
                    const std::optional<std::string>& to, const GainVisitor& visit) {
    Remarks warnings = dump.run().warnings;
    append(warnings, dump.run().gaps);
    const Search search{from, to, dump, visit, warnings};
    std::map<std::size_t, Times> times;
    std::string first_error;
    Progress progress("comparing process", dump.members().size());
    for (std::size_t index = 0; index < dump.members().size(); ++index, progress.advance()) {
        const Member& member = dump.members()[index];
        try {
            if (member.role == Role::main && !member.restarted) times[index] = search.visit_main(member);
            if (member.role == Role::worker && member.main && times.contains(*member.main))
                search.visit_worker(member, times.at(*member.main));
        } catch (const Error& error) {
            if (first_error.empty()) first_error = error.what();
            warnings.emplace_back(remark::ProcessLeftOut{member.info.pid, error.what()});
        }
    }
    append(warnings, dump.symbolizer().missing());
    if (!times.empty()) return warnings;
    if (first_error.empty()) throw dump.lacks_job();
    throw Error(first_error);
}

}  // namespace stepleak::analyzer

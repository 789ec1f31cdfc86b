#include "detect/difference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "model/run.hpp"
#include "model/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {
namespace {

// Saturates, since a damaged file may hold any numbers.
void add_to(std::int64_t& sum, std::int64_t value) {
    constexpr std::int64_t limit = std::int64_t{1} << 61;
    sum = std::clamp(sum + value, -limit, limit);
}

class Tally {
public:
    Tally(Difference& difference, const Settings& settings)
        : difference_(difference), symbolizer_(settings.symbol_folders) {}

    // A process holds nothing at a moment outside its life.
    void add(const Process& process, std::optional<SnapshotIndex> from, std::optional<SnapshotIndex> to) {
        ++difference_.process_count;
        const Damage& damage = process.info.damage;
        difference_.exact &= process.info.exact && !damage.has_holes();
        if (damage.has_holes() || damage.truncated) {
            difference_.warnings.push_back(fmt::format("{} is {}, and only its intact records were used",
                                                       process.info.path,
                                                       damage.has_holes() ? "damaged" : "truncated"));
        }
        for (const SiteHistory& site : process.sites) {
            const Live before = from ? site.at(*from) : Live{};
            const Live after = to ? site.at(*to) : Live{};
            if (after.bytes == before.bytes && after.blocks == before.blocks) continue;
            std::vector<Frame> frames = symbolizer_.frames(process, site.stack);
            auto& sites = difference_.sites;
            const auto [entry, is_new] =
                positions_.try_emplace({site.domain, displayed_stack(frames)}, sites.size());
            if (is_new) sites.push_back({site.domain, 0, 0, std::move(frames)});
            add_to(sites[entry->second].bytes, after.bytes - before.bytes);
            add_to(sites[entry->second].blocks, after.blocks - before.blocks);
            add_to(difference_.domains[site.domain], after.bytes - before.bytes);
            add_to(difference_.bytes, after.bytes - before.bytes);
        }
    }

    void finish() {
        auto& sites = difference_.sites;
        std::erase_if(sites, [](const SiteChange& site) { return site.bytes == 0 && site.blocks == 0; });
        std::stable_sort(sites.begin(), sites.end(), [](const SiteChange& a, const SiteChange& b) {
            return std::pair(std::abs(a.bytes), a.bytes) > std::pair(std::abs(b.bytes), b.bytes);
        });
        for (std::string& warning : symbolizer_.warnings())
            difference_.warnings.push_back(std::move(warning));
    }

private:
    Difference& difference_;
    Symbolizer symbolizer_;
    std::map<std::pair<Domain, std::string>, std::size_t> positions_;
};

struct Moments {
    std::uint64_t from_ns = 0;  // On the monotonic clock.
    std::uint64_t to_ns = 0;
};

Moments add_main(const Member& member, const Settings& settings, const Difference& difference, Tally& tally) {
    const Process process = load_process(member.info.path);
    const Timeline timeline = make_timeline(process, settings);
    const SnapshotIndex from = find_snapshot(process, timeline, difference.from);
    const SnapshotIndex to = find_snapshot(process, timeline, difference.to);
    tally.add(process, from, to);
    return {process.info.monotonic_ns + process.snapshots[from].time_ns,
            process.info.monotonic_ns + process.snapshots[to].time_ns};
}

// A worker that never ended by itself is taken to live as long as its parent.
void add_worker(const ProcessInfo& info, const Moments& moments, Tally& tally) {
    const auto is_alive = [&](std::uint64_t time) {
        return time >= info.monotonic_ns && (!info.ended || time <= info.monotonic_ns + info.duration_ns);
    };
    if (!is_alive(moments.from_ns) && !is_alive(moments.to_ns)) return;
    const Process process = load_process(info.path);
    if (process.snapshots.empty()) return;
    const auto snapshot = [&](std::uint64_t time) {
        return is_alive(time) ? std::optional(snapshot_at_time(process, time - info.monotonic_ns))
                              : std::nullopt;
    };
    tally.add(process, snapshot(moments.from_ns), snapshot(moments.to_ns));
}

}  // namespace

Difference find_difference(const std::string& dump, const std::string& from, const std::string& to,
                           const Settings& settings) {
    const Run run = open_run(dump, settings);
    Difference difference;
    difference.from = from;
    difference.to = to;
    difference.warnings = run.warnings;
    difference.warnings.insert(difference.warnings.end(), run.gaps.begin(), run.gaps.end());

    Tally tally(difference, settings);
    std::map<std::size_t, Moments> moments;
    std::string refusal;
    for (std::size_t index = 0; index < run.members.size(); ++index) {
        const Member& member = run.members[index];
        try {
            if (member.role == Role::main) moments[index] = add_main(member, settings, difference, tally);
            if (member.role == Role::worker && member.main && moments.contains(*member.main)) {
                add_worker(member.info, moments.at(*member.main), tally);
            }
        } catch (const Error& error) {
            if (refusal.empty()) refusal = error.what();
            difference.warnings.push_back(
                fmt::format("pid {} is left out: {}", member.info.pid, error.what()));
        }
    }
    if (moments.empty() && refusal.empty())
        refusal = run.gaps.empty() ? "nothing was recorded but launchers" : run.gaps.front();
    if (moments.empty()) throw Error(refusal);
    tally.finish();
    return difference;
}

}  // namespace stepleak::analyzer

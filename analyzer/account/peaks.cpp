#include "account/peaks.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "account/out_of_memory.hpp"
#include "records/fields.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

HighWater as_recorded(const Process& process, const Pool& pool, const PeakRecord& record) {
    HighWater water{record.bytes, process.snapshot_at(record.sequence).value_or(0), record.is_own, {}};
    for (const auto& [id, live] : record.sites) {
        const SiteHistory* site = process.site(id);
        if (site == nullptr) continue;
        if (site->pool == pool) {
            water.sites.emplace_back(site, live);
        } else {
            add_saturating(water.bytes, -live.bytes);  // A rule has moved it to a library's pool.
        }
    }
    return water;
}

std::int64_t in_workspaces(const Process& process, const HighWater& water) {
    std::int64_t bytes = 0;
    for (const auto& [site, live] : water.sites)
        add_saturating(bytes, process.workspaces.contains(site->id) ? live.bytes : 0);
    return bytes;
}

// Snapshots count too, because a killed job may have written no peak record.
HighWater high_water(const Process& process, const Pool& pool) {
    const auto is_own = [&](const SiteHistory& site) { return site.pool == pool; };
    const std::vector totals = live_bytes(process, is_own);
    const auto highest = std::ranges::max_element(totals);
    if (const auto found = process.peaks.find(pool); found != process.peaks.end()) {
        HighWater water = as_recorded(process, pool, found->second);
        if (water.bytes >= *highest) return water;
    }
    const auto snapshot = static_cast<SnapshotIndex>(highest - totals.begin());
    return {*highest, snapshot, false, live_at(process, snapshot, is_own)};
}

void put_largest_first(LiveSites& sites) {
    std::ranges::stable_sort(sites, std::greater{}, [](const auto& site) { return site.second.bytes; });
}

// Each line is led by its largest site.
LiveSet by_line(const Process& process, LiveSites sites, std::size_t most_lines, Symbolizer& symbolizer) {
    put_largest_first(sites);
    UserLines user_lines(process);
    std::map<std::pair<FrameId, Pool>, std::size_t> positions;
    LiveSites lines;
    LiveSet set;
    for (const auto& [site, live] : sites) {
        add_saturating(set.bytes, live.bytes);
        if (live.bytes <= 0) continue;
        const auto [entry, is_new] =
            positions.try_emplace({user_lines.line(site->stack), site->pool}, lines.size());
        if (is_new) lines.emplace_back(site, Live{});
        add_saturating(lines[entry->second].second.bytes, live.bytes);
        add_saturating(lines[entry->second].second.blocks, live.blocks);
    }
    put_largest_first(lines);
    for (const auto& [site, live] : lines) {
        if (set.lines.size() < most_lines) {
            set.lines.push_back({live,
                                 {site->pool.domain, site->pool.resource.device, 0, 0,
                                  symbolizer.frames(process, site->stack)}});
        } else {
            ++set.lines_left_out;
            add_saturating(set.bytes_left_out, live.bytes);
        }
    }
    return set;
}

}  // namespace

LiveSites live_at(const Process& process, SnapshotIndex snapshot,
                  const std::function<bool(const SiteHistory&)>& choose) {
    LiveSites sites;
    for (const SiteHistory& site : process.sites) {
        if (choose(site)) sites.emplace_back(&site, site.at(snapshot));
    }
    return sites;
}

std::map<Pool, HighWater> high_waters(const Process& process) {
    if (process.snapshots.empty()) return {};
    std::map<Pool, HighWater> waters;
    for (const SiteHistory& site : process.sites) waters.try_emplace(site.pool);
    for (const auto& [pool, record] : process.peaks) waters.try_emplace(pool);
    for (auto& [pool, water] : waters) water = high_water(process, pool);
    return waters;
}

std::map<Pool, HighWater> high_waters_of_tensors(const Process& process, std::map<Pool, HighWater> waters) {
    for (auto& [pool, whole] : waters) {
        const auto record = process.tensor_peaks.find(pool);
        if (record == process.tensor_peaks.end()) continue;
        HighWater water = as_recorded(process, pool, record->second);
        add_saturating(water.bytes, in_workspaces(process, water));
        if (water.bytes - in_workspaces(process, water) > whole.bytes - in_workspaces(process, whole))
            whole = std::move(water);
    }
    return waters;
}

std::map<Pool, HighWater> joint_high_water(const Process& process, SnapshotIndex survey) {
    std::map<Pool, HighWater> joint;
    for (const auto& [pool, bytes] : process.host_peak) {
        const LiveSites before =
            live_at(process, survey, [&, own = pool](const SiteHistory& site) { return site.pool == own; });
        double was = 0;
        for (const auto& [site, live] : before) was += static_cast<double>(live.bytes);
        const HighWater top = static_cast<double>(bytes) > was ? high_water(process, pool) : HighWater{};
        const double span = static_cast<double>(top.bytes) - was;
        const double share = span != 0 ? std::clamp((static_cast<double>(bytes) - was) / span, 0.0, 1.0) : 0;
        std::map<const SiteHistory*, Live> mixed;
        for (const auto& [sites, weight] : {std::pair(&before, 1 - share), std::pair(&top.sites, share)}) {
            for (const auto& [site, live] : *sites) {
                add_saturating(mixed[site].bytes, std::llround(weight * static_cast<double>(live.bytes)));
                add_saturating(mixed[site].blocks, std::llround(weight * static_cast<double>(live.blocks)));
            }
        }
        joint[pool] = {bytes, process.before_host_peak, false, {mixed.begin(), mixed.end()}};
    }
    return joint;
}

Peaks find_peaks(const Process& process, const Timeline& timeline, std::size_t most_lines,
                 Symbolizer& symbolizer) {
    Peaks peaks;
    if (process.snapshots.empty()) return peaks;
    const Scales scales(process, timeline, {});
    peaks.resources = find_resource_peaks({process, timeline, scales});
    for (ResourcePeak& peak : peaks.resources) peak.sites = {};  // The process may go first.
    const std::map<Pool, HighWater> waters = high_waters(process);
    std::pair<bool, std::int64_t> fullest{};
    for (const auto& [pool, water] : high_waters_of_tensors(process, waters)) {
        if (const std::pair merit(pool.resource.device.has_value(), water.bytes);
            pool.holds(Contents::arrays) && water.bytes > 0 && merit > fullest) {
            fullest = merit;
            peaks.arrays = compose(process, water.sites, water.bytes, water.snapshot);
        }
    }
    for (const auto& [pool, water] : waters) {
        if (water.bytes <= 0) continue;
        const auto steps = static_cast<std::uint64_t>(timeline.position(process, Unit::step, water.snapshot));
        peaks.pools.push_back({pool, steps, timeline.position(process, Unit::second, water.snapshot),
                               water.exact, by_line(process, water.sites, most_lines, symbolizer)});
        peaks.pools.back().set.bytes = water.bytes;
    }
    std::ranges::stable_sort(peaks.pools, {}, [&](const Peak& peak) {
        return std::pair(std::ranges::find(peaks.resources, peak.pool.resource, &ResourcePeak::resource),
                         -peak.set.bytes);
    });
    if (const auto& request = process.failed_request) {
        const LiveSites sites = live_at(process, process.snapshot_at(request->sequence).value_or(0),
                                        std::bind_front(competes_for, request->device));
        peaks.at_failure = by_line(process, sites, most_lines, symbolizer);
    }
    return peaks;
}

}  // namespace stepleak::analyzer

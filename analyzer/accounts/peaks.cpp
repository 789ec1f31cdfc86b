#include "accounts/peaks.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "accounts/records.hpp"
#include "accounts/totals.hpp"
#include "dump/cursor.hpp"
#include "model/user_code.hpp"

namespace stepleak::analyzer {
namespace {

using LiveSites = std::vector<std::pair<const SiteHistory*, Live>>;

void add_to(std::int64_t& sum, std::int64_t value) {
    sum = std::clamp(sum + value, -Cursor::max_count, Cursor::max_count);
}

std::int64_t total_of(const LiveSites& sites) {
    std::int64_t total = 0;
    for (const auto& [site, live] : sites) add_to(total, live.bytes);
    return total;
}

class PeakFinder {
public:
    PeakFinder(const Process& process, const Settings& settings, std::size_t most_lines,
               Symbolizer& symbolizer)
        : process_(process),
          timeline_(make_timeline(process, settings)),
          records_(read_peaks(process)),
          lines_(process),
          most_lines_(most_lines),
          symbolizer_(symbolizer) {}

    Peak peak_of(Domain domain) {
        const auto is_chosen = [&](const SiteHistory& site) { return site.domain == domain; };
        const std::vector totals = live_bytes(process_, is_chosen);
        const auto highest = std::max_element(totals.begin(), totals.end());
        if (const auto found = records_.find(domain); found != records_.end()) {
            const PeakRecord& record = found->second;
            LiveSites sites;
            std::int64_t bytes = record.bytes;
            for (const auto& [id, live] : record.sites) {
                const SiteHistory* site = process_.site(id);
                if (site == nullptr) continue;
                if (is_chosen(*site)) {
                    sites.emplace_back(site, live);
                } else {
                    add_to(bytes, -live.bytes);  // It has moved to NCCL's domain.
                }
            }
            if (bytes >= *highest) {
                Peak peak = describe(domain, process_.snapshot_at(record.sequence).value_or(0), sites);
                peak.set.bytes = bytes;
                peak.exact = true;
                return peak;
            }
        }
        const auto snapshot = static_cast<SnapshotIndex>(highest - totals.begin());
        return describe(domain, snapshot, live_at(snapshot, is_chosen));
    }

    LiveSet live_at_failure(const OutOfMemory& failure) {
        return by_line(
            live_at(process_.snapshot_at(failure.sequence).value_or(0), [&](const SiteHistory& site) {
                return failure.device ? site.device == failure.device : site.domain == Domain::pinned;
            }));
    }

private:
    Peak describe(Domain domain, SnapshotIndex snapshot, const LiveSites& sites) {
        return {domain, steps_up_to(snapshot), seconds(process_.snapshots[snapshot].time_ns), false,
                by_line(sites)};
    }

    [[nodiscard]] LiveSites live_at(SnapshotIndex snapshot,
                                    const std::function<bool(const SiteHistory&)>& choose) const {
        LiveSites sites;
        for (const SiteHistory& site : process_.sites) {
            if (choose(site)) sites.emplace_back(&site, site.at(snapshot));
        }
        return sites;
    }

    [[nodiscard]] std::uint64_t steps_up_to(SnapshotIndex snapshot) const {
        const auto next = std::partition_point(timeline_.steps.begin(), timeline_.steps.end(),
                                               [&](const Tick& tick) { return tick.snapshot <= snapshot; });
        return next == timeline_.steps.begin() ? 0 : static_cast<std::uint64_t>(std::prev(next)->position);
    }

    LiveSet by_line(LiveSites sites) {
        std::stable_sort(sites.begin(), sites.end(),
                         [](const auto& a, const auto& b) { return a.second.bytes > b.second.bytes; });
        // Each line is led by its largest site.
        std::map<std::tuple<FrameId, Domain, std::optional<int>>, std::size_t> positions;
        LiveSites lines;
        for (const auto& [site, live] : sites) {
            if (live.bytes <= 0) break;
            const auto [entry, is_new] =
                positions.try_emplace({lines_.line(site->stack), site->domain, site->device}, lines.size());
            if (is_new) lines.emplace_back(site, Live{});
            add_to(lines[entry->second].second.bytes, live.bytes);
            add_to(lines[entry->second].second.blocks, live.blocks);
        }
        std::stable_sort(lines.begin(), lines.end(),
                         [](const auto& a, const auto& b) { return a.second.bytes > b.second.bytes; });
        LiveSet set{total_of(sites), {}, 0, 0};
        for (const auto& [site, live] : lines) {
            if (set.lines.size() < most_lines_) {
                set.lines.push_back(
                    {live, {site->domain, site->device, 0, 0, symbolizer_.frames(process_, site->stack)}});
            } else {
                ++set.lines_left_out;
                add_to(set.bytes_left_out, live.bytes);
            }
        }
        return set;
    }

    const Process& process_;
    Timeline timeline_;
    std::map<Domain, PeakRecord> records_;
    UserLines lines_;
    std::size_t most_lines_;
    Symbolizer& symbolizer_;
};

}  // namespace

Peaks find_peaks(const ProcessSummary& summary, const Settings& settings, std::size_t most_lines,
                 Symbolizer& symbolizer) {
    Peaks peaks{summary, {}, {}};
    const Process process = load_process(summary.path);
    if (process.snapshots.empty()) return peaks;
    PeakFinder finder(process, settings, most_lines, symbolizer);
    for (std::size_t domain = 0; domain < format::domain_count; ++domain) {
        Peak peak = finder.peak_of(static_cast<Domain>(domain));
        if (peak.set.bytes > 0) peaks.domains.push_back(std::move(peak));
    }
    std::stable_sort(peaks.domains.begin(), peaks.domains.end(),
                     [](const Peak& a, const Peak& b) { return a.set.bytes > b.set.bytes; });
    if (const auto& failure = summary.accounts.out_of_memory)
        peaks.at_failure = finder.live_at_failure(*failure);
    return peaks;
}

}  // namespace stepleak::analyzer

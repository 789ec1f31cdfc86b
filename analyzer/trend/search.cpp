#include "trend/search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_set>
#include <utility>

#include "trend/sleeps.hpp"
#include "trend/thresholds.hpp"
#include "trend/transfers.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;

// Such a site adds no noise to a sum.
bool keeps_its_gain(const Sampler& sampler, const SiteHistory& site) {
    const std::int64_t first = site.at(sampler.axis().front().snapshot).bytes;
    const double gain =
        static_cast<double>(site.at(sampler.axis().back().snapshot).bytes) - static_cast<double>(first);
    std::int64_t peak = first;
    return gain > 0 && sampler.holds_at_each_tick(site, [&](Live live) {
        peak = std::max(peak, live.bytes);
        return gain > excursion_margin * (static_cast<double>(peak) - static_cast<double>(live.bytes));
    });
}

// Whether the site had little when the hooks woke, and then rose again and again by a good part of what had
// woken them.
bool takes_over(const SiteHistory& site, const Change& woken) {
    const auto [before, high, rises] = climb_after(site, woken.snapshot);
    return rises + 1 >= min_rises && before.bytes < high.bytes / 2 &&
           static_cast<double>(high.bytes - before.bytes) >=
               min_share_of_gain_asleep * static_cast<double>(woken.live.bytes);
}

// One pass over a process, on its steps and trials or on its time.
class Search {
public:
    using Read = std::optional<Scales::Reading> (Scales::*)(const Sites&) const;

    Search(const Process& process, const Scales& scales, Read read, const Sampler& finest, Sites candidates)
        : process_(process), scales_(scales), read_(read), finest_(finest), left_(std::move(candidates)) {}

    std::vector<Growth> run(UserLines& lines) {
        for (const SiteHistory* site : left_) {
            if (site->stack != 0) judge({site});
        }
        join_sites_that_take_turns(lines);
        // One line needs no more trials than one site does.
        judge_groups([&](const SiteHistory& site) { return lines.line(site.stack); }, min_rises_of_a_line, 0);
        judge_groups([](const SiteHistory&) { return FrameId{0}; }, min_rises_of_a_pool, min_rises_of_a_pool);
        judge_with_gains_asleep();
        judge_untraced();
        return std::move(growths_);
    }

private:
    bool judge(const Sites& sites, std::size_t least_rises = 0, std::size_t least_in_trials = 0) {
        const auto reading = sites.empty() ? std::nullopt : (scales_.*read_)(sites);
        if (!reading) return false;
        if (reading->trend.rises < (reading->unit == Unit::trial ? least_in_trials : least_rises))
            return false;
        if (const Sites rest = without_one_off(*reading, sites); rest.size() < sites.size())
            return judge(rest, least_rises, least_in_trials);
        add_growths(*reading, sites);
        return true;
    }

    // The rate leaves out a jump that is most of a sum's gain, so the sites of that jump have no part in it.
    [[nodiscard]] Sites without_one_off(const Scales::Reading& reading, Sites sites) const {
        if (sites.size() == 1 || reading.unit == Unit::trial) return sites;
        const Sampler& sampler = *scales_.sampler(reading.unit);
        const Trend& trend = reading.trend;
        const Floor floor(sampler.sum(sites), &Sample::bytes);
        Floor::Rise jump;
        for (const Floor::Rise& rise : floor.rises()) {
            if (rise.position > trend.from && rise.gain > jump.gain) jump = rise;
        }
        if (jump.gain <= trend.bytes_per_unit * (trend.to - trend.from)) return sites;
        std::erase_if(sites, [&](const SiteHistory* site) {
            const Floor own(sampler.series(*site), &Sample::bytes);
            const double gain = own.gain(trend.from, trend.to);
            return gain > 0 && own.gain(std::nextafter(jump.position, 0.0), jump.position) == gain;
        });
        return sites;
    }

    // Each site gets the part of the rate that it gained in the stretch.
    void add_growths(const Scales::Reading& reading, const Sites& sites) {
        const Sampler& sampler = *scales_.sampler(reading.unit);
        const SnapshotIndex first = sampler.snapshot_at(reading.trend.from);
        const SnapshotIndex last = sampler.snapshot_at(reading.trend.to);
        const auto gain = [&](const SiteHistory* site) {
            return sites.size() == 1
                       ? 1.0
                       : std::max(static_cast<double>(site->at(last).bytes - site->at(first).bytes), 0.0);
        };
        double total = 0;
        for (const SiteHistory* site : sites) total += gain(site);
        for (const SiteHistory* site : sites) {
            if (gain(site) == 0) continue;
            const double share = gain(site) / total;
            growths_.push_back({site->id, reading.unit, share * reading.trend.bytes_per_unit,
                                share * reading.trend.blocks_per_unit, first, last});
            taken_.insert(site);
        }
    }

    // The threads of a pool have a site each. One that has done the latest work shows only its own turn.
    void join_sites_that_take_turns(UserLines& lines) {
        const auto key = [&](const SiteHistory& site) {
            return std::pair(site.pool, lines.line(site.stack));
        };
        const SnapshotIndex start = finest_.axis().front().snapshot;
        const SnapshotIndex end = finest_.axis().back().snapshot;
        const auto gain = [&](const SiteHistory* site) {
            return site->at(end).bytes - site->at(start).bytes;
        };
        std::map<std::pair<Pool, FrameId>, Sites> groups;
        for (const SiteHistory* site : taken_) groups[key(*site)];
        for (const SiteHistory* site : left_) {
            const auto group = site->stack != 0 ? groups.find(key(*site)) : groups.end();
            if (group != groups.end() && (taken_.contains(site) || keeps_its_gain(finest_, *site)))
                group->second.push_back(site);
        }
        for (const auto& group : groups) {
            const Sites& members = group.second;
            std::int64_t beyond_taken = 0;
            for (const SiteHistory* site : members)
                beyond_taken += taken_.contains(site) ? -gain(site) : gain(site);
            const auto reading = beyond_taken > 0 ? (scales_.*read_)(members) : std::nullopt;
            if (!reading || reading->unit == Unit::trial) continue;
            const SnapshotIndex middle =
                scales_.sampler(reading->unit)
                    ->snapshot_at(std::midpoint(reading->trend.from, reading->trend.to));
            const auto is_member = [&](const Growth& growth) {
                return std::ranges::count(members, growth.site, &SiteHistory::id) > 0;
            };
            if (std::ranges::any_of(growths_,
                                    [&](const Growth& one) { return is_member(one) && one.first < middle; }))
                continue;
            std::erase_if(growths_, is_member);
            add_growths(*reading, members);
        }
    }

    // The sum of all members shows a buffer that moves from site to site as it grows.
    template <typename Key>
    void judge_groups(const Key& key, std::size_t least_rises, std::size_t least_in_trials) {
        std::erase_if(left_, [&](const SiteHistory* site) { return taken_.contains(site); });
        std::map<std::pair<Pool, FrameId>, Sites> groups;
        for (const SiteHistory* site : left_) {
            if (site->stack != 0) groups[{site->pool, key(*site)}].push_back(site);
        }
        for (const auto& [name, members] : groups) {
            if (members.size() < 2) continue;
            Sites keeping = members;
            std::erase_if(keeping, [&](const SiteHistory* site) { return !keeps_its_gain(finest_, *site); });
            if (judge(keeping, least_rises, least_in_trials) || keeping.size() == members.size()) continue;
            judge(members, least_rises, least_in_trials);
        }
    }

    // Growth that began in a sleep lacks its start at its own sites: one of three epochs, say.
    void judge_with_gains_asleep() {
        for (const SiteHistory* untraced : left_) {
            if (untraced->stack != 0) continue;
            const SiteHistory asleep = gained_asleep(process_, *untraced);
            if (asleep.changes.empty()) continue;
            Sites sites = left_;
            std::erase_if(sites, [&](const SiteHistory* site) { return taken_.contains(site); });
            for (const Growth& growth : growths_) sites.push_back(process_.site(growth.site));
            std::erase_if(sites, [&](const SiteHistory* site) {
                return site->stack == 0 || site->pool != untraced->pool ||
                       !takes_over(*site, asleep.changes.back()) || !keeps_its_gain(finest_, *site);
            });
            Sites all = sites;
            all.push_back(&asleep);
            if (const auto reading = sites.empty() ? std::nullopt : (scales_.*read_)(all))
                raise_growths(*reading, sites);
        }
    }

    // Unless the sites have about that rate already.
    void raise_growths(const Scales::Reading& reading, const Sites& sites) {
        const auto is_theirs = [&](const Growth& growth) {
            return std::ranges::count(sites, growth.site, &SiteHistory::id) > 0;
        };
        double known = 0;
        for (const Growth& growth : growths_) {
            if (is_theirs(growth) && growth.unit != reading.unit) return;
            known += is_theirs(growth) ? growth.bytes_per_unit : 0;
        }
        if (reading.trend.bytes_per_unit <= (1 + rate_error) * known) return;
        std::erase_if(growths_, is_theirs);
        add_growths(reading, sites);
    }

    void judge_untraced() {
        std::erase_if(left_, [&](const SiteHistory* site) { return taken_.contains(site); });
        for (const SiteHistory* site : left_) {
            if (site->stack != 0 || judge({site})) continue;
            const auto reading = (scales_.*read_)(with_audited_sites(*site, left_));
            if (!reading) continue;
            const Sampler& sampler = *scales_.sampler(reading->unit);
            const Trend& trend = reading->trend;
            const auto own_gain = site->at(sampler.snapshot_at(trend.to)).bytes -
                                  site->at(sampler.snapshot_at(trend.from)).bytes;
            if (static_cast<double>(own_gain) >= main_share * trend.bytes_per_unit * (trend.to - trend.from))
                add_growths(*reading, {site});
        }
    }

    const Process& process_;
    const Scales& scales_;
    Read read_;
    const Sampler& finest_;
    Sites left_;
    std::unordered_set<const SiteHistory*> taken_;
    std::vector<Growth> growths_;
};

// The small blocks of imports have no site. Their large ones have, and give them away.
bool is_of_imports(const Process& process, const Growth& growth, UserLines& lines) {
    constexpr double least_share_of_large = 0.1;
    const auto gain = [&](const SiteHistory& site) {
        return static_cast<double>(site.at(growth.last).bytes - site.at(growth.first).bytes);
    };
    if (process.site(growth.site)->stack != 0) return false;
    double of_imports = 0;
    for (const SiteHistory& site : process.sites)
        of_imports += lines.is_in_import(site.stack) ? gain(site) : 0;
    return of_imports >= least_share_of_large * gain(*process.site(growth.site));
}

// A process without steps of its own may start up, or load a library, during many of those that it is placed
// on. Its small blocks then get no stack.
bool is_one_burst_of_imports(const Process& process, const Growth& growth) {
    constexpr std::int64_t most_other_bytes = 64 << 10;  // Less than the shortest run needs to fail.
    const SiteHistory& site = *process.site(growth.site);
    if (site.stack != 0) return false;
    const auto gain = [&](SnapshotIndex from, SnapshotIndex to) {
        return site.at(to).bytes - site.at(from).bytes;
    };
    const std::int64_t all = gain(growth.first, growth.last);
    const std::int64_t allowed = std::clamp<std::int64_t>(all / 10, 0, most_other_bytes);
    SnapshotIndex start = growth.first;
    for (SnapshotIndex index = growth.first + 1; index <= growth.last; ++index) {
        const Snapshot& snapshot = process.snapshots[index];
        if (snapshot.coverage != format::Coverage::none || snapshot.boundary != Boundary::time) {
            start = index;
        } else if (all - gain(start, index) <= allowed) {
            return true;
        }
    }
    return false;
}

Sites sites_without_growth(const Process& process, const std::vector<Growth>& growths) {
    std::unordered_set<SiteId> growing;
    for (const Growth& growth : growths) growing.insert(growth.site);
    Sites sites;
    for (const SiteHistory& site : process.sites) {
        if (!site.changes.empty() && !growing.contains(site.id)) sites.push_back(&site);
    }
    return sites;
}

}  // namespace

Climb climb_after(const SiteHistory& site, SnapshotIndex snapshot) {
    Climb climb{site.at(snapshot), site.at(snapshot)};
    for (auto change = std::ranges::upper_bound(site.changes, snapshot, {}, &Change::snapshot);
         change != site.changes.end(); ++change) {
        if (change->live.blocks <= climb.high.blocks) continue;
        climb.high = change->live;
        ++climb.rises;
    }
    return climb;
}

std::vector<Growth> find_growth(const Process& process, const Scales& scales, UserLines& lines) {
    std::vector<Growth> growths;
    const Sampler* finest = scales.sampler(Unit::trial);
    if (finest == nullptr || scales.suffices(Unit::step)) finest = scales.sampler(Unit::step);
    if (finest != nullptr) {
        growths =
            Search(process, scales, &Scales::by_steps_or_trials, *finest, sites_without_growth(process, {}))
                .run(lines);
    }
    std::erase_if(growths, [&](const Growth& growth) { return is_one_burst_of_imports(process, growth); });
    if (const Sampler* time = scales.sampler(Unit::second)) {
        // On a slow machine, imports alone climb for longer than a verdict needs.
        Sites sites = sites_without_growth(process, growths);
        const bool only_starts_up = std::ranges::all_of(process.snapshots, [](const Snapshot& snapshot) {
            return snapshot.coverage == format::Coverage::none;
        });
        std::erase_if(sites, [&](const SiteHistory* site) {
            return site->stack == 0 ? only_starts_up : lines.is_in_import(site->stack);
        });
        auto timed = Search(process, scales, &Scales::by_time, *time, std::move(sites)).run(lines);
        std::erase_if(timed, [&](const Growth& growth) { return is_of_imports(process, growth, lines); });
        growths.insert(growths.end(), timed.begin(), timed.end());
    }
    discount_transfers(process, scales, sites_without_growth(process, growths), growths);
    return growths;
}

std::map<FrameId, Sites> sites_at_rest(const Process& process, const std::vector<Growth>& growths,
                                       UserLines& lines) {
    std::map<FrameId, Sites> groups;
    for (const SiteHistory* site : sites_without_growth(process, growths)) {
        if (site->stack != 0) groups[lines.line(site->stack)].push_back(site);
    }
    return groups;
}

}  // namespace stepleak::analyzer

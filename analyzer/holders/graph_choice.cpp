#include "holders/graph_choice.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "trend/sleeps.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// A graph can explain a site that had gained this share of its growth by then.
constexpr double min_progress = 0.005;
constexpr std::int64_t min_blocks_in_early_graph = 3;
constexpr double min_blocks_that_pile_up = 0.5;  // Per step.

constexpr double min_share_reached = 0.75;

struct Reach {
    double blocks = 0;
    double reached = 0;  // From Python's objects.
};

std::map<SiteId, Reach> reach_by_site(const Ownership& owners) {
    std::map<SiteId, Reach> by_site;
    for (const NodeId node : owners.forest.order()) {
        if (owners.graph.nodes[node].site == 0) continue;
        const HolderKind kind = owners.forest.kind(node);
        Reach& reach = by_site[owners.graph.nodes[node].site];
        reach.blocks += 1;
        reach.reached += kind == HolderKind::python || kind == HolderKind::cycle ? 1 : 0;
    }
    return by_site;
}

// A buffer's reallocations become regular only after the early graphs, which show its holder just as well.
Growth from_first_reallocation(const Process& process, Growth growth) {
    const SiteHistory* site = process.site(growth.site);
    if (site == nullptr || growth.blocks_per_unit > 0) return growth;
    const std::vector<Change>& changes = site->changes;
    const auto end = std::ranges::upper_bound(changes, growth.first, {}, &Change::snapshot);
    for (std::ptrdiff_t i = end - changes.begin() - 1; i > 0; --i) {
        const Change& earlier = changes[i - 1];
        if (changes[i].live.blocks != earlier.live.blocks || changes[i].live.bytes < earlier.live.bytes)
            break;
        growth.first = earlier.snapshot;
    }
    return growth;
}

// Growth that slows down, as when each of many keys is met for the first time, is measured late in the run.
// The early graphs show its holder if the site has only gained blocks since before them.
Growth from_first_rise(const Process& process, Growth growth) {
    constexpr std::ptrdiff_t min_rises_before_graph = 4;
    const SiteHistory* site = process.site(growth.site);
    if (site == nullptr || process.graphs.empty()) return growth;
    const auto shows_growth = [&](const StoredGraph& stored) {
        return stored.snapshot > growth.first &&
               site->at(stored.snapshot).bytes > site->at(growth.first).bytes && !is_at_exit(process, stored);
    };
    if (std::ranges::any_of(process.graphs, shows_growth)) return growth;
    const auto after = [&](SnapshotIndex snapshot) {
        return std::ranges::upper_bound(site->changes, snapshot, {}, &Change::snapshot);
    };
    // What a sleep charges need not be whole blocks, and is put right after it.
    const auto is_estimate = [&](const Change& change) {
        return is_asleep(process.snapshots[change.snapshot]);
    };
    auto first = after(growth.first);
    while (first != site->changes.begin() &&
           (first == site->changes.end() || (first - 1)->live.blocks < first->live.blocks ||
            is_estimate(*(first - 1)) || is_estimate(*first)))
        --first;
    const auto has_rises_before = [&](const StoredGraph& stored) {
        return !is_at_exit(process, stored) && after(stored.snapshot) - first >= min_rises_before_graph;
    };
    if (std::ranges::any_of(process.graphs, has_rises_before)) growth.first = first->snapshot;
    return growth;
}

}  // namespace

double rate_of(const std::vector<Growth>& growths, const Positions& positions) {
    return std::accumulate(positions.begin(), positions.end(), 0.0,
                           [&](double sum, std::size_t i) { return sum + growths[i].bytes_per_unit; });
}

Growth from_earliest_sign(const Process& process, const Growth& growth) {
    return from_first_rise(process, from_first_reallocation(process, growth));
}

bool is_at_exit(const Process& process, const StoredGraph& stored) {
    return process.snapshots[stored.snapshot].boundary == Boundary::exit;
}

double gained_by(const Process& process, const Growth& growth, SnapshotIndex snapshot) {
    const SiteHistory& site = *process.site(growth.site);
    return static_cast<double>(site.at(snapshot).bytes - site.at(growth.first).bytes);
}

double GraphChoice::progress(const Growth& growth, const StoredGraph& stored) const {
    const double all = gained_by(process_, growth, growth.last);
    return all > 0 ? std::clamp(gained_by(process_, growth, stored.snapshot) / all, 0.0, 1.0) : 0;
}

// However long the run went on, a few blocks show the holder if they came at the rate of the rest.
bool GraphChoice::shows(const Growth& growth, const StoredGraph& stored) const {
    const SiteHistory& site = *process_.site(growth.site);
    // Blocks that pile up are not shown by an earlier one that only got larger.
    if (growth.unit == Unit::step && growth.blocks_per_unit >= min_blocks_that_pile_up &&
        site.at(stored.snapshot).blocks <= site.at(growth.first).blocks)
        return false;
    if (progress(growth, stored) >= min_progress) return true;
    const double units = timeline_.position(process_, growth.unit, stored.snapshot) -
                         timeline_.position(process_, growth.unit, growth.first);
    const double gained = gained_by(process_, growth, stored.snapshot);
    return site.at(stored.snapshot).blocks - site.at(growth.first).blocks >= min_blocks_in_early_graph &&
           std::abs(gained - growth.bytes_per_unit * units) <= thresholds::rate_error * gained;
}

// Falls steeply where a site has more than its rate explains: the holder of that excess is not the cause.
double GraphChoice::weight_of_lasting(const Growth& growth, const StoredGraph& stored) const {
    const auto position = [&](SnapshotIndex snapshot) {
        return timeline_.position(process_, growth.unit, snapshot);
    };
    const double lasting = growth.bytes_per_unit * (position(stored.snapshot) - position(growth.first));
    return std::pow(
        std::clamp(lasting / std::max(gained_by(process_, growth, stored.snapshot), 1.0), 0.1, 1.0), 4);
}

bool GraphChoice::has_slept(SnapshotIndex from, SnapshotIndex to) const {
    return from < to &&
           std::ranges::any_of(std::span(process_.snapshots).subspan(from, to - from), is_asleep);
}

const StoredGraph* GraphChoice::best_for(const Positions& open,
                                         std::span<const StoredGraph* const> used) const {
    const StoredGraph* best = nullptr;
    double best_score = 0;
    bool is_shown_in_time = false;
    const double rate = rate_of(growths_, open);
    for (const StoredGraph& stored : process_.graphs) {
        double score = 0;
        double shown = 0;
        for (const std::size_t i : open) {
            const Growth& growth = growths_[i];
            score += growth.bytes_per_unit * weight_of_lasting(growth, stored) * progress(growth, stored);
            if (shows(growth, stored)) shown += growth.bytes_per_unit;
        }
        if (score <= 0 || std::ranges::count(used, &stored) > 0) continue;
        // At exit, what the job's functions held has become garbage or is gone.
        if (is_at_exit(process_, stored) && is_shown_in_time) continue;
        is_shown_in_time |= shown >= rate / 2;
        if (score >= best_score) {
            best = &stored;
            best_score = score;
        }
    }
    return best;
}

// The last that shows the growth before a sleep comes, unless its site then had much else.
const StoredGraph* GraphChoice::best_before_sleep(const Growth& growth, const StoredGraph& later) const {
    const StoredGraph* best = nullptr;
    for (const StoredGraph& stored : process_.graphs) {
        if (best != nullptr && has_slept(best->snapshot, stored.snapshot)) return best;
        if (&stored == &later) break;
        if (shows(growth, stored) && 2 * weight_of_lasting(growth, stored) > weight_of_lasting(growth, later))
            best = &stored;
    }
    return nullptr;
}

GraphChoice::Referral GraphChoice::cut_off_by_sleep(const Positions& open, const StoredGraph& stored,
                                                    const Ownership& owners) const {
    if (!has_slept(0, stored.snapshot)) return {};
    const std::map<SiteId, Reach> reach = reach_by_site(owners);
    Positions cut_off;
    std::map<const StoredGraph*, double> rates;
    for (const std::size_t i : open) {
        const auto site = reach.find(growths_[i].site);
        if (site != reach.end() && site->second.reached >= min_share_reached * site->second.blocks) continue;
        if (const StoredGraph* earlier = best_before_sleep(growths_[i], stored)) {
            cut_off.push_back(i);
            rates[earlier] += growths_[i].bytes_per_unit;
        }
    }
    if (cut_off.empty()) return {};
    const StoredGraph* best =
        std::ranges::max_element(rates, {}, &decltype(rates)::value_type::second)->first;
    std::erase_if(cut_off, [&](std::size_t i) { return !shows(growths_[i], *best); });
    return {best, std::move(cut_off)};
}

}  // namespace stepleak::analyzer

#include "output/html/flame.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t spaced_steps = 20;
constexpr std::size_t spaced_trials = 12;
constexpr std::size_t spaced_marks = 8;
constexpr std::size_t nodes_per_row = 4;

// Start-up changes far more than a small leak does, and must not crowd it out.
constexpr double weight_of_start_up = 1.0 / 256;

using Moments = std::map<SnapshotIndex, Moment>;

// The first and the last tick, some in between, and the first at or after each wanted position.
Axis choose_ticks(const Axis& axis, std::size_t count, Unit unit, const FlameRequest& request) {
    if (axis.size() <= count) return axis;
    Axis chosen = {axis.front()};
    for (std::size_t part = 1; part <= count; ++part) chosen.push_back(axis[part * axis.size() / count - 1]);
    for (const auto& [wanted_unit, position] : request.wanted) {
        const auto tick = std::ranges::lower_bound(axis, position, {}, &Tick::position);
        if (wanted_unit == unit && tick != axis.end()) chosen.push_back(*tick);
    }
    return chosen;
}

void add_name(Moment& moment, std::string_view name) {
    moment.name.append(moment.name.empty() ? "" : ", ").append(name);
}

void add_ticks(Moments& moments, const Axis& ticks, Unit unit) {
    for (const Tick& tick : ticks) {
        Moment& moment = moments[tick.snapshot];
        if (!moment.positions.try_emplace(unit, tick.position).second) continue;
        add_name(moment, unit == Unit::second ? fmt::format("{:.2f} s", tick.position)
                                              : fmt::format("{} {:.0f}", name_of(unit), tick.position));
    }
}

Moments choose_moments(const Process& process, const Timeline& timeline, const FlameRequest& request) {
    Axis times;
    Axis marks;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const Snapshot& snapshot = process.snapshots[index];
        if (snapshot.boundary == Boundary::time) times.push_back({index, seconds(snapshot.time_ns)});
        if (snapshot.boundary == Boundary::mark) marks.push_back({index, 0});
    }
    Moments moments;
    add_name(moments[0], "start");
    add_name(moments[process.snapshots.size() - 1], "end");
    add_ticks(moments, choose_ticks(timeline.steps, spaced_steps, Unit::step, request), Unit::step);
    if (timeline.trial_count > 1) {
        const Axis& trials = timeline.trials_are_detected() ? timeline.trial_points : timeline.trial_starts;
        add_ticks(moments, choose_ticks(trials, spaced_trials, Unit::trial, request), Unit::trial);
    }
    const bool wants_time =
        std::ranges::any_of(request.wanted, [](auto one) { return one.first == Unit::second; });
    if (timeline.steps.size() < min_steps || wants_time)
        add_ticks(moments, choose_ticks(times, spaced_steps, Unit::second, request), Unit::second);
    for (const Tick& mark : choose_ticks(marks, spaced_marks, Unit::second, {}))
        moments[mark.snapshot].name = "mark " + process.snapshots[mark.snapshot].label;
    return moments;
}

std::vector<std::int64_t> bytes_at(const Moments& moments, const SiteHistory& site) {
    std::vector<std::int64_t> bytes;
    bytes.reserve(moments.size());
    for (const auto& entry : moments) bytes.push_back(site.at(entry.first).bytes);
    return bytes;
}

// How much a site changes.
double weight_of(std::span<const std::int64_t> bytes) {
    const auto range = [](std::span<const std::int64_t> part) {
        const auto [low, high] = std::ranges::minmax(part);
        return static_cast<double>(high - low);
    };
    const std::size_t settled = std::max<std::size_t>(bytes.size() / 8, 1);
    const double later =
        bytes.size() > settled + 2 ? range(bytes.subspan(settled, bytes.size() - settled - 1)) : 0;
    return std::max(later, range(bytes) * weight_of_start_up);
}

}  // namespace

Flame make_flame(const Process& process, const Timeline& timeline, const FlameRequest& request,
                 Symbolizer& symbolizer, CallTree& tree) {
    Flame flame{choose_moments(process, timeline, request), {}};
    std::vector<std::pair<double, const SiteHistory*>> sites;
    for (const SiteHistory& site : process.sites) {
        if (const double weight = weight_of(bytes_at(flame.moments, site)); weight > 0)
            sites.emplace_back(weight, &site);
    }
    std::ranges::stable_sort(sites, std::greater(), [](const auto& site) { return site.first; });

    const CallTree::Index rest = tree.add(0, std::vector{label_frame("[smaller sites]")});
    const std::size_t last_node = tree.nodes().size() + request.max_nodes;
    StackPlanter planter(process, symbolizer, tree);
    for (const auto& [weight, site] : sites) {
        const bool has_room =
            tree.nodes().size() < last_node && flame.rows.size() < request.max_nodes / nodes_per_row;
        std::vector<std::int64_t>& row =
            flame.rows[{site->pool.domain, has_room ? planter.plant(site->stack) : rest}];
        const std::vector<std::int64_t> bytes = bytes_at(flame.moments, *site);
        row.resize(bytes.size());
        for (std::size_t moment = 0; moment < bytes.size(); ++moment)
            add_saturating(row[moment], bytes[moment]);
    }
    return flame;
}

}  // namespace stepleak::analyzer

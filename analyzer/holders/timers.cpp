#include "holders/timers.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace stepleak::analyzer {
namespace {

bool is_timer(const Graph& graph, NodeId node) {
    const auto found = graph.containers.find(node);
    return found != graph.containers.end() && found->second.limit == Limit::timed;
}

double seconds_since_birth(const Gains& gains, NodeId node) {
    const auto& snapshots = gains.process.snapshots;
    const SnapshotIndex birth = gains.process.snapshot_at(gains.node(node).birth).value_or(0);
    return seconds(snapshots[gains.snapshot].time_ns) -
           seconds(snapshots[std::min(birth, gains.snapshot)].time_ns);
}

std::vector<NodeId> timers_above(const Ownership& owners) {
    const Graph& graph = owners.graph;
    Forest rest(graph);
    rest.add_roots(owners.roots, [&](NodeId source, const Arc& arc) {
        return arc.is_certain() && !is_timer(graph, source);
    });
    std::vector<NodeId> timers(graph.end());
    for (const NodeId node : owners.forest.order()) {
        if (is_timer(graph, node)) {
            timers[node] = node;
        } else if (!rest.has(node)) {
            timers[node] = timers[owners.forest.parent(node)];
        }
    }
    return timers;
}

}  // namespace

Waiting find_waiting(const Gains& gains) {
    const Graph& graph = gains.owners.graph;
    const auto is_timed = [](const auto& entry) { return entry.second.limit == Limit::timed; };
    if (std::ranges::none_of(graph.containers, is_timed)) return {std::vector<NodeId>(graph.end())};

    Waiting waiting{timers_above(gains.owners)};
    std::map<NodeId, std::vector<double>> ages;  // Of each timer's blocks, in seconds.
    for (const NodeId id : gains.blocks) {
        if (waiting.timers[id] != 0) ages[waiting.timers[id]].push_back(seconds_since_birth(gains, id));
    }
    std::set<NodeId> passing;
    double delays = 0;
    double oldest = 0;
    for (auto& [timer, own] : ages) {
        std::ranges::sort(own);
        const double age = gains.node(timer).site != 0 ? seconds_since_birth(gains, timer) : own.front();
        const double delay = age + static_cast<double>(graph.containers.at(timer).capacity) / 1000;

        // A timer that is much newer than what it keeps has been set again, and may be for ever.
        if (own[own.size() / 2] - age > delay / 2) continue;
        passing.insert(timer);
        delays += delay;
        oldest = std::max(oldest, age);
    }
    std::ranges::replace_if(waiting.timers, [&](NodeId timer) { return !passing.contains(timer); }, 0);
    if (oldest > 0) waiting.growth = std::max(delays / static_cast<double>(passing.size()) / oldest, 1.0);
    return waiting;
}

}  // namespace stepleak::analyzer

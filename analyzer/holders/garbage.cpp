#include "holders/garbage.hpp"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "holders/timers.hpp"

namespace stepleak::analyzer {
namespace {

// The collector counts objects, so it keeps pace only with memory that comes in small pieces. The largest
// ordinary object is a class, of under 2 KiB.
constexpr std::uint64_t min_buffer_size = 4096;
constexpr double max_share_of_buffers = 0.25;
constexpr double max_bytes_per_object = 2048;

// The most objects that can become garbage between two collections of the oldest generation.
double objects_until_collection(const Collector& collector) {
    const double young = collector.thresholds[0];
    const double middle = collector.thresholds[1];
    const double old = collector.thresholds[2];
    const auto live = static_cast<double>(collector.objects);

    // The incremental collector of 3.14.0 to 3.14.4 has no third threshold. Each of its increments covers at
    // least 1 / (10 * middle) of the heap, and garbage that one pass misses waits for the next.
    if (old == 0) return std::max(live, 2 * young * 10 * std::max(middle, 1.0));

    // A full collection needs more than `old` collections of the middle generation, and that these have
    // promoted a quarter as many objects as the last full one left.
    const double per_middle_collection = young * (middle + 2);
    return std::max(per_middle_collection * (old + 1), live / 4) + per_middle_collection;
}

// What goes with garbage but is not reached from it, such as a class's entry in its base's table of
// subclasses.
bool is_side_record(const Gains& gains, NodeId id) {
    const Graph& graph = gains.owners.graph;
    const HolderKind kind = gains.owners.forest.kind(id);
    if (kind == HolderKind::cycle || !gains.is_of(id, Contents::objects)) return false;
    if (graph.has_type(id, "weakref.ReferenceType") || graph.has_type(id, "weakref")) return true;
    return kind != HolderKind::python && (kind != HolderKind::lost || graph.is_block(id));
}

struct Makeup {
    double bytes = 0;
    double buffer_bytes = 0;
    double objects = 0;  // That the collector counts.
};

// A node without a site may be left out of the graph, so the count is too low if anything.
Makeup makeup_of(const Gains& gains, const std::function<bool(NodeId)>& is_member) {
    Makeup makeup;
    double sampled_objects = 0;
    for (NodeId id = 1; id < gains.owners.graph.end(); ++id) {
        if (!is_member(id)) continue;
        const Node& node = gains.node(id);
        makeup.bytes += node.bytes();
        if (node.size >= min_buffer_size || !gains.is_of(id, Contents::objects))
            makeup.buffer_bytes += node.bytes();
        if (!node.has(NodeFlag::collectable)) continue;
        ++makeup.objects;
        if (node.site != 0) sampled_objects += node.weight;
    }
    makeup.objects = std::max(makeup.objects, sampled_objects);
    return makeup;
}

}  // namespace

std::optional<Capacity> find_garbage_capacity(const Gains& gains) {
    const Forest& forest = gains.owners.forest;
    const Collector& collector = gains.owners.graph.collector;
    if (!collector.is_enabled || collector.thresholds[0] == 0) return std::nullopt;

    // What a timer keeps is garbage at worst once that has fired.
    const Waiting waiting = find_waiting(gains);
    const auto top_of = [&](NodeId id) {
        return waiting.timers[id] != 0 ? waiting.timers[id] : forest.top(id);
    };
    const auto is_garbage = [&](NodeId id) {
        return (forest.kind(id) == HolderKind::cycle || waiting.timers[id] != 0) &&
               gains.node(top_of(id)).has(NodeFlag::collectable);
    };
    const std::optional<double> scale =
        gains.scale_if_all_in([&](NodeId id) { return is_garbage(id) || is_side_record(gains, id); });
    if (!scale) return std::nullopt;

    std::unordered_set<NodeId> tops;
    double held = 0;
    double in_timers = 0;
    double beside = 0;
    for (const NodeId id : gains.blocks) {
        if (is_side_record(gains, id)) beside += gains.node(id).bytes();
        if (!is_garbage(id)) continue;
        tops.insert(top_of(id));
        if (waiting.timers[id] != 0) in_timers += gains.node(id).bytes();
        held += gains.node(id).bytes();
    }
    const Makeup makeup = makeup_of(gains, [&](NodeId id) { return tops.contains(top_of(id)); });
    const double bytes = (held + beside) * *scale;
    const double unplaced = bytes - held;
    if (makeup.objects == 0 ||
        makeup.buffer_bytes + unplaced > max_share_of_buffers * (makeup.bytes + unplaced) ||
        makeup.bytes > max_bytes_per_object * makeup.objects)
        return std::nullopt;

    const double objects =
        objects_until_collection(collector) + makeup.objects * in_timers / held * waiting.growth;
    const auto bound = gains.confirm(bytes, bytes / makeup.objects * objects);
    return bound ? std::optional(Capacity{Capacity::Kind::garbage, objects, *bound}) : std::nullopt;
}

}  // namespace stepleak::analyzer

#include "holders/borrowing.hpp"

#include <algorithm>
#include <unordered_map>

namespace stepleak::analyzer {
namespace {

// A transition, its dict of observations, and an array in that.
constexpr int max_depth = 3;

// An observation is in two transitions. What more items share, such as their model, is no part of them.
constexpr int max_sharers = 2;

// A tuple, or a list that has not been added to since its table was made.
bool is_made_at_once(const Graph& graph, NodeId node) {
    if (!graph.has_type(node, "list")) return graph.has_type(node, "tuple");
    const Node& table = graph.nodes[graph.follow(node, Edge::storage)];
    return table.site == 0 || std::ranges::none_of(graph.arcs_of(node), [&](const Arc& arc) {
               return graph.nodes[arc.target].birth > table.birth;
           });
}

}  // namespace

Borrowing::Borrowing(const Graph& graph)
    : graph_(graph), is_stored_(graph.end()), is_batch_(graph.end()), has_variables_(graph.end()) {
    for (const auto& [node, container] : graph.containers) {
        if (container.limit != Limit::none && container.length >= format::graph::min_listed_length)
            mark_stored(node);
    }
    const auto leads_to_stored = [&](const Arc& arc) { return is_stored_[arc.target]; };
    for (NodeId node = 1; node < graph.end(); ++node) {
        if (graph.nodes[node].has(NodeFlag::root))
            has_variables_[node] = has_variables_[graph.follow(node, Edge::attributes)] = true;
        if (graph.kind(node) != Kind::sequence || is_stored_[node] ||
            std::ranges::none_of(graph.arcs_of(node), leads_to_stored))
            continue;
        const auto container = graph.containers.find(node);
        is_batch_[node] = (container == graph.containers.end() || container->second.limit == Limit::none) &&
                          is_made_at_once(graph, node);
    }
}

void Borrowing::mark_stored(NodeId container) {
    std::vector<NodeId> level = {container};
    for (int depth = 0; depth < max_depth; ++depth) {
        std::unordered_map<NodeId, int> sharers;
        for (const NodeId node : level) {
            for (const Arc& arc : graph_.arcs_of(node)) {
                if (depth == 0 ? arc.kind() == Edge::item : arc.is_certain()) ++sharers[arc.target];
            }
        }
        level.clear();
        for (const auto& [node, count] : sharers) {
            const Kind kind = graph_.kind(node);
            const bool is_data = kind == Kind::sequence || kind == Kind::mapping || kind == Kind::tensor ||
                                 (kind == Kind::object && graph_.nodes[node].site != 0);
            if (count > max_sharers || !is_data || is_stored_[node]) continue;
            is_stored_[node] = true;
            level.push_back(node);
        }
    }
}

bool Borrowing::is_borrowed(NodeId source, const Arc& arc) const {
    if (!is_stored_[arc.target]) return false;
    return is_batch_[source] || (has_variables_[source] && graph_.nodes[arc.target].site != 0);
}

}  // namespace stepleak::analyzer

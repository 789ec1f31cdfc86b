#include "holders/borrowing.hpp"

#include <algorithm>
#include <unordered_map>

namespace stepleak::analyzer {
namespace {

// A transition, its dict of observations, and an array in that.
constexpr int max_depth = 3;

// An observation is in two transitions. What more items share, such as their model, is no part of them.
constexpr int max_sharers = 2;

// A container with items from so many periods gains.
constexpr std::size_t min_ages = 4;

constexpr std::string_view tee = "itertools._tee";

bool is_container(const Graph& graph, NodeId node) {
    return graph.kind(node) == Kind::sequence || graph.kind(node) == Kind::mapping;
}

// Tuples and dicts come from free lists, so their contents tell their age better than their own blocks do.
std::vector<std::uint32_t> find_births(const Graph& graph) {
    std::vector<std::uint32_t> births(graph.end());
    for (NodeId node = 1; node < graph.end(); ++node) births[node] = graph.nodes[node].birth;
    for (int round = 1; round < max_depth; ++round) {
        const std::vector<std::uint32_t> before = births;
        for (NodeId node = 1; node < graph.end(); ++node) {
            if (graph.nodes[node].site != 0 && !is_container(graph, node)) continue;
            for (const Arc& arc : graph.arcs_of(node))
                births[node] = std::max(births[node], before[arc.target]);
        }
    }
    return births;
}

// A list that has not been added to since its table was made.
bool is_made_at_once(const Graph& graph, NodeId node) {
    if (!graph.has_type(node, "list")) return false;
    const Node& table = graph.nodes[graph.follow(node, Edge::storage)];
    return table.site == 0 || std::ranges::none_of(graph.arcs_of(node), [&](const Arc& arc) {
               return graph.nodes[arc.target].birth > table.birth;
           });
}

std::size_t count_distinct(std::vector<std::uint32_t>& values) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return values.size() - std::ranges::count(values, 0U);
}

}  // namespace

// Two lists that are added to side by side differ by an item, and neither borrows. A list whose table has
// just been renewed passes for one that was made at once.
bool Borrowing::Keeper::outdoes(const Keeper& other) const {
    switch (other.form) {
        case Form::tuple:
            return form == Form::bounded || ages > other.ages + 1 ||
                   (ages >= other.ages && form != other.form);
        case Form::made_at_once:
            return form == Form::bounded || ages > other.ages + 1;
        case Form::bounded:
            return ages > other.ages + 1 || (ages >= other.ages && form == Form::added_to);
        default:
            return form != Form::bounded && ages > 2 * other.ages;
    }
}

Borrowing::Borrowing(const Graph& graph)
    : graph_(graph), as_keeper_(graph.end()), kept_by_(graph.end()), has_variables_(graph.end()) {
    for (NodeId node = 1; node < graph.end(); ++node) {
        if (graph.nodes[node].has(NodeFlag::root))
            has_variables_[node] = has_variables_[graph.follow(node, Edge::attributes)] = true;
    }
    has_lagging_tee_ =
        std::ranges::any_of(graph.containers, [&](const auto& entry) { return is_lagging_tee(entry.first); });
    find_keepers();
    for (std::uint32_t i = 1; i < keepers_.size(); ++i) {
        const Keeper& keeper = keepers_[i];
        as_keeper_[keeper.node] = i;
        const bool has_capacity = keeper.form == Keeper::Form::bounded &&
                                  graph.containers.at(keeper.node).length >= format::graph::min_listed_length;
        if (keeper.ages >= min_ages || has_capacity) mark_items(i);
    }
}

void Borrowing::find_keepers() {
    using Form = Keeper::Form;
    const std::vector<std::uint32_t> births = find_births(graph_);
    std::vector<std::uint32_t> ages;
    for (NodeId node = 1; node < graph_.end(); ++node) {
        if (!is_container(graph_, node)) continue;
        ages.clear();
        for (const Arc& arc : graph_.arcs_of(node)) {
            if (arc.kind() == Edge::item) ages.push_back(births[arc.target]);
        }
        if (ages.empty()) continue;
        const auto container = graph_.containers.find(node);
        Form form = is_made_at_once(graph_, node) ? Form::made_at_once : Form::added_to;
        if (graph_.has_type(node, "tuple")) form = Form::tuple;
        if (container != graph_.containers.end() && container->second.limit != Limit::none)
            form = Form::bounded;
        keepers_.push_back({count_distinct(ages), form, node});
    }
    std::sort(keepers_.begin() + 1, keepers_.end(), std::greater{});
}

void Borrowing::mark_items(std::uint32_t keeper) {
    std::vector<NodeId> level = {keepers_[keeper].node};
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
            const bool is_data = is_container(graph_, node) || kind == Kind::tensor ||
                                 (kind == Kind::object && graph_.nodes[node].site != 0);
            if (count > max_sharers || !is_data || kept_by_[node] != 0) continue;
            kept_by_[node] = keeper;
            level.push_back(node);
        }
    }
}

bool Borrowing::is_lagging_tee(NodeId node) const {
    const auto container = graph_.containers.find(node);
    return graph_.has_type(node, tee) && container != graph_.containers.end() &&
           container->second.length >= min_ages;
}

bool Borrowing::is_lent_by_container(NodeId source, const Arc& arc) const {
    const std::uint32_t keeper = kept_by_[arc.target];
    if (keeper == 0 || keeper == as_keeper_[source] || keeper == kept_by_[source]) return false;
    if (has_variables_[source])
        return graph_.nodes[arc.target].site != 0 && keepers_[keeper].form == Keeper::Form::bounded;
    return arc.kind() == Edge::item && keepers_[keeper].outdoes(keepers_[as_keeper_[source]]) &&
           (kept_by_[source] == 0 || keepers_[keeper].outdoes(keepers_[kept_by_[source]]));
}

bool Borrowing::is_borrowed(NodeId source, const Arc& arc, std::uint32_t latest_birth) const {
    if (has_lagging_tee_ && graph_.has_type(source, tee)) return !is_lagging_tee(source);
    // The loop has made something on this path after the object, and will replace it.
    if (latest_birth > graph_.loop_start && latest_birth > graph_.nodes[arc.target].birth &&
        kept_by_[arc.target] == 0)
        return true;
    return is_lent_by_container(source, arc);
}

}  // namespace stepleak::analyzer

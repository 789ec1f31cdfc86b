#include "holders/earlier.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "holders/path.hpp"

namespace stepleak::analyzer {

Weights::Weights(const Ownership& owners)
    : owners_(owners),
      earlier_(owners.graph.earlier_bytes.begin(), owners.graph.earlier_bytes.end()),
      traced_(owners.graph.end()) {
    earlier_.resize(owners.graph.end());
    const auto& order = owners.forest.order();
    for (std::size_t i = order.size(); i-- > 0;) {
        const NodeId node = order[i];
        // The blocks that a sampled one stands for have no site, and are counted as such.
        traced_[node] += static_cast<double>(owners.graph.nodes[node].size);
        traced_[owners.forest.parent(node)] += traced_[node];
        earlier_[owners.forest.parent(node)] += earlier_[node];
    }
}

// The walk cannot weigh all native memory. Where the earlier items seem much lighter than the new ones, and
// the process has room for that, they are taken to be alike.
std::optional<Holdings> Weights::of(const Pile& pile, double most) const {
    const Forest& forest = owners_.forest;
    std::set<NodeId> holders;
    std::vector<double> new_items;
    for (const NodeId entry : pile.entries) {
        if (forest.kind(entry) != HolderKind::python) continue;
        const bool is_item = forest.arc_to(entry).is_element();
        holders.insert(is_item || owners_.graph.is_block(entry) ? forest.parent(entry) : entry);
        if (forest.arc_to(entry).kind() == Edge::item && is_item)
            new_items.push_back(traced_[entry] + earlier_[entry]);
    }
    double measured = 0;
    double length = 0;
    for (const NodeId holder : holders) {
        NodeId above = forest.parent(holder);
        while (above != 0 && !holders.contains(above)) above = forest.parent(above);
        if (above != 0) continue;
        measured += earlier_[holder] + traced_[holder];
        if (const auto container = owners_.graph.containers.find(holder);
            container != owners_.graph.containers.end())
            length += static_cast<double>(container->second.filled);
    }
    if (holders.empty()) return std::nullopt;
    std::ranges::sort(new_items);
    const double alike = new_items.empty() ? 0 : length * new_items[new_items.size() / 2];
    return alike > 1.25 * measured && alike <= most ? Holdings{alike, true} : Holdings{measured, false};
}

// What is in a container, a model or an object's native part counts for that. A variable that is named takes
// no part in those above it.
Remarks Weights::largest_holders() const {
    constexpr std::size_t max_notes = 2;
    const Graph& graph = owners_.graph;
    const Forest& forest = owners_.forest;
    const double least = std::max(earlier_[0] / 10, 32e6);
    std::vector<bool> is_inside(graph.end());
    for (const NodeId node : forest.order()) {
        const NodeId parent = forest.parent(node);
        is_inside[node] =
            parent != 0 && (is_inside[parent] || forest.arc_to(node).is_element() || graph.is_block(node) ||
                            graph.kind(parent) == Kind::model || graph.kind(parent) == Kind::tensor);
    }
    std::vector<double> named_below(graph.end());
    std::multimap<double, NodeId, std::greater<>> by_size;
    for (std::size_t i = forest.order().size(); i-- > 0;) {
        const NodeId node = forest.order()[i];
        const double own = earlier_[node] - named_below[node];
        const bool is_variable = !is_inside[node] && forest.arc_to(node).kind() == Edge::attribute &&
                                 forest.kind(node) == HolderKind::python;
        if (is_variable && own >= least) by_size.emplace(own, node);
        named_below[forest.parent(node)] += is_variable && own >= least ? earlier_[node] : named_below[node];
    }
    Remarks notes;
    for (const auto& [bytes, node] : by_size) {
        if (notes.size() == max_notes) break;
        notes.emplace_back(remark::EarlierHolder{path_label(spell_path(owners_, forest.path_to(node))), bytes,
                                                 owners_.info.number_property("rank")});
    }
    return notes;
}

Weights::ContentsByPath Weights::contents() const {
    ContentsByPath all;
    for (const auto& [node, container] : owners_.graph.containers) {
        Contents& contents = all[owners_.signatures[node]];
        contents.length += static_cast<double>(container.filled);
        contents.earlier_bytes += earlier_[node];
        for (const Arc& arc : owners_.graph.arcs_of(node)) {
            if (arc.kind() == Edge::item && owners_.forest.parent(arc.target) == node &&
                traced_[arc.target] > 0)
                ++contents.items_with_sites;
        }
    }
    return all;
}

// A container of lists that each gain an item keeps its length too, but loses nothing. One that held only
// placeholders had nothing to lose.
bool replaces_items(const Weights::Contents& before, const Weights::Contents& now) {
    constexpr double least_items = 3;
    constexpr double most_bytes_of_a_slot = 64;
    const double items = now.items_with_sites - before.items_with_sites;
    if (items < least_items || std::abs(now.length - before.length) > std::max(1.0, items / 4)) return false;
    const double bytes_per_item = before.earlier_bytes / std::max(before.length, 1.0) - most_bytes_of_a_slot;
    return before.earlier_bytes - now.earlier_bytes >= items * bytes_per_item / 2;
}

}  // namespace stepleak::analyzer

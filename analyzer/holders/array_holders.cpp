#include "holders/array_holders.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "holders/path.hpp"

namespace stepleak::analyzer {
namespace {

// Of the arrays that share a block, one in a model comes first, and then the one that spans the most of it.
std::map<NodeId, NodeId> owners_of_blocks(const Ownership& owners) {
    const auto merit = [&](NodeId array) {
        return std::tuple(owners.tensors.is_in_model(array),
                          owners.tensors.describe(array).value_or(TensorInfo{}).local_bytes);
    };
    std::map<NodeId, NodeId> arrays;
    for (const NodeId node : owners.forest.order()) {
        if (!owners.graph.tensors.contains(node) || owners.forest.kind(node) != HolderKind::python) continue;
        const auto offer = [&](NodeId block) {
            NodeId& best = arrays.try_emplace(block, node).first->second;
            if (merit(node) > merit(best)) best = node;
        };
        offer(owners.tensors.data_of(node));
        for (const Arc& arc : owners.graph.arcs_of(node)) {
            if (arc.kind() == Edge::storage) offer(arc.target);
        }
    }
    arrays.erase(0);
    return arrays;
}

std::vector<ArrayHolder> group_by_path(const Ownership& owners) {
    std::map<std::pair<std::uint64_t, bool>, ArrayHolder> groups;
    for (const auto& [block, array] : owners_of_blocks(owners)) {
        const NodeId owner = owners.tensors.with_its_models(array).back();
        const auto [group, is_new] = groups.try_emplace({owners.signatures[owner], owner != array});
        if (is_new) {
            HolderPath path = spell_path(owners, owners.forest.path_to(owner));
            if (path.size() > 1 && path.back().kind == PathStep::Kind::object) path.pop_back();
            group->second = {std::move(path), owner != array};
        }
        group->second.bytes_by_site[owners.graph.nodes[block].site] += owners.graph.nodes[block].bytes();
    }
    std::vector<ArrayHolder> holders;
    holders.reserve(groups.size());
    for (auto& [key, holder] : groups) holders.push_back(std::move(holder));
    return holders;
}

}  // namespace

std::vector<ArrayHolder> find_array_holders(const Process& process, SnapshotIndex moment) {
    if (process.sketches.empty()) return {};
    const StoredGraph* chosen = process.sketches.data();
    for (const StoredGraph& sketch : process.sketches) chosen = sketch.snapshot <= moment ? &sketch : chosen;
    try {
        return group_by_path(Ownership(load_graph(process, *chosen), process.info));
    } catch (const MalformedRecord&) {
        return {};  // The bytes are then said to have no known holder.
    }
}

}  // namespace stepleak::analyzer

#include "holders/stores.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace stepleak::analyzer {
namespace {

// The instance of which the node is an attribute, or else the node.
NodeId instance_above(const Ownership& owners, NodeId node) {
    const Forest& forest = owners.forest;
    if (forest.arc_to(node).kind() != Edge::attribute) return node;
    NodeId above = forest.parent(node);
    if (forest.arc_to(above).kind() == Edge::attributes) above = forest.parent(above);
    return owners.graph.kind(above) == Kind::object ? above : node;
}

// Each group is a dict, in which one list has tensors. Its key is not recorded.
std::set<NodeId> parameters_in(const Graph& graph, NodeId groups) {
    std::set<NodeId> parameters;
    for (const Arc& group : graph.arcs_of(groups)) {
        for (const Arc& list : graph.arcs_of(group.target)) {
            if (!graph.has_type(list.target, "list")) continue;
            for (const Arc& item : graph.arcs_of(list.target)) {
                if (graph.kind(item.target) == Kind::tensor) parameters.insert(item.target);
            }
        }
    }
    return parameters;
}

}  // namespace

Stores::Stores(const Ownership& owners, const Weights::ContentsByPath* at_attaching)
    : owners_(owners), graph_(owners.graph), slots_(graph_.end()) {
    for (const auto& [node, container] : graph_.containers) add_container(node, container);
    if (at_attaching != nullptr) add_full_containers(*at_attaching);
    for (NodeId node = 1; node < graph_.end() && !graph_.tensors.empty(); ++node) {
        const NodeId groups = graph_.kind(node) == Kind::object ? graph_.attribute(node, "param_groups") : 0;
        if (groups != 0) add_optimizer(node, graph_.attribute(node, "state"), groups);
    }
    for (const NodeId node : owners.forest.order()) slots_[node] = place(node);
}

void Stores::add_container(NodeId node, const GraphContainer& container) {
    const bool is_enforced = container.limit == Limit::enforced;
    if ((!is_enforced && container.limit != Limit::declared) || container.length > container.capacity) return;
    stores_[node] = {.kind = Store::Kind::container,
                     .is_enforced = is_enforced,
                     .owner = is_enforced ? node : instance_above(owners_, node),
                     .length = static_cast<double>(container.filled),
                     .capacity = static_cast<double>(container.capacity)};
}

// The sites of one that was full before the attaching grow until each of its items has been replaced.
void Stores::add_full_containers(const Weights::ContentsByPath& at_attaching) {
    const Weights::ContentsByPath now = Weights(owners_).contents();
    for (const auto& [node, container] : graph_.containers) {
        const auto before = at_attaching.find(owners_.signatures[node]);
        if (!stores_.contains(node) && before != at_attaching.end() &&
            replaces_items(before->second, now.at(before->first)))
            add_container(node, {container.length, container.filled, Limit::enforced, container.length});
    }
}

void Stores::add_optimizer(NodeId optimizer, NodeId state, NodeId groups) {
    const std::set<NodeId> parameters = parameters_in(graph_, groups);
    if (parameters.empty()) return;
    Store store{.kind = Store::Kind::gradients,
                .owner = optimizer,
                .capacity = static_cast<double>(parameters.size())};
    for (const NodeId parameter : parameters) {
        optimizers_.try_emplace(parameter, optimizer);
        store.spare_bytes += parameter_bytes(parameter);
        const NodeId data = owners_.tensors.data_of(parameter);
        store.newest_parameter = std::max(store.newest_parameter, graph_.nodes[data].birth);
    }
    stores_[optimizer] = store;

    // A dict reports each value just before its key.
    store.kind = Store::Kind::state;
    NodeId value = 0;
    for (const Arc& arc : graph_.arcs_of(state)) {
        if (arc.kind() == Edge::item) value = arc.target;
        if (arc.kind() != Edge::key) continue;
        if (!parameters.contains(arc.target)) return;
        if (value != 0) state_owners_[std::exchange(value, 0)] = arc.target;
        store.spare_bytes -= parameter_bytes(arc.target);
        ++store.length;
    }
    if (store.length > 0) stores_[state] = store;
}

double Stores::parameter_bytes(NodeId item) const {
    const auto owner = state_owners_.find(item);
    const auto tensor = owners_.tensors.describe(owner != state_owners_.end() ? owner->second : item);
    return tensor ? static_cast<double>(tensor->local_bytes) : 0;
}

Slot Stores::place(NodeId node) const {
    const Forest& forest = owners_.forest;
    const NodeId parent = forest.parent(node);
    const Arc arc = forest.arc_to(node);

    // A parameter's gradient is behind its TensorImpl, to which only a pointer leads.
    if (const auto optimizer = optimizers_.find(parent); optimizer != optimizers_.end())
        return arc.kind() == Edge::pointer ? Slot{optimizer->second, parent} : slots_[parent];

    const auto found = stores_.find(parent);
    if (found == stores_.end() || found->second.kind == Store::Kind::gradients) return slots_[parent];
    if (graph_.is_block(node)) return {parent, 0};
    if (found->second.kind == Store::Kind::state)
        return state_owners_.contains(node) ? Slot{parent, node} : slots_[parent];
    if (graph_.is_lru_cache(parent) && arc.kind() == Edge::reference) {
        const bool is_callee = graph_.kind(node) == Kind::function && graph_.nodes[node].site == 0;
        return is_callee ? slots_[parent] : Slot{parent, node};
    }
    return arc.is_element() ? Slot{parent, node} : slots_[parent];
}

const Forest& Stores::without_containers() {
    if (without_containers_) return *without_containers_;
    without_containers_.emplace(graph_).add_roots(owners_.roots, [&](NodeId source, const Arc& arc) {
        const bool is_item = arc.is_element() || arc.kind() == Edge::reference;
        const auto store = is_item ? stores_.find(source) : stores_.end();
        return arc.is_certain() && (store == stores_.end() || store->second.kind != Store::Kind::container);
    });
    return *without_containers_;
}

}  // namespace stepleak::analyzer

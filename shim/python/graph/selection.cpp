#include "python/graph/selection.hpp"

#include <algorithm>

namespace stepleak::shim::graph {
namespace {

// Each peels off one layer of what leads to nothing that matters. Two take most of it, which is functions.
constexpr int rounds = 2;

// Users ask about instances of classes by name, but about Python's own objects only where they have a site.
bool matters_itself(const Node& node, const Type& type) {
    if (node.block != 0 || (node.flags & NodeFlag::root) != 0 || type.kind == Kind::tensor) return true;
    return type.kind == Kind::block ? type.shape >= Shape::autograd : type.from_library && !type.built_in;
}

}  // namespace

Selection::Role Selection::role_of(NodeId id) const {
    const Node& node = walk_.nodes[id];
    if ((node.flags & NodeFlag::root) != 0) return Role::root;
    if (node.is_root_namespace) return Role::root_namespace;
    const bool is_old_class = walk_.type(id).kind == Kind::type && node.block == 0 && walk_.reached[id];
    return is_old_class ? Role::old_class : Role::ordinary;
}

bool Selection::leads_on(NodeId node) const {
    const auto is_chosen = [&](const Arc& arc) { return has(node, arc); };
    return std::ranges::any_of(walk_.references.of(node), is_chosen) ||
           std::ranges::any_of(walk_.pointers.of(node), is_chosen);
}

bool Selection::choose() {
    if (!roles_.resize(walk_.nodes.size())) return false;
    Scoped<Vector<NodeId>> doubtful;
    for (NodeId id = walk_.nodes.size() - 1; id > 0; --id) {
        const bool matters = matters_itself(walk_.nodes[id], walk_.type(id));
        if (!matters && walk_.references.of(id).empty() && walk_.pointers.of(id).empty()) continue;
        roles_[id] = role_of(id);
        if (!matters && !doubtful.push_back(id)) return false;
    }
    for (int round = 0; round < rounds; ++round) {
        for (const NodeId id : doubtful) {
            if (has(id) && !leads_on(id)) roles_[id] = Role::left_out;
        }
    }
    return true;
}

}  // namespace stepleak::shim::graph

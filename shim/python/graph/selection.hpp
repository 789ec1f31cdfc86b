#pragma once

#include <cstdint>
#include <span>

#include "python/graph/walk.hpp"

namespace stepleak::shim::graph {

// The nodes and arcs of a walk that could explain something, which is about half of them.
class Selection {
public:
    explicit Selection(const Walk& walk) : walk_(walk) {}

    // False if there is no memory for it.
    [[nodiscard]] bool choose();

    [[nodiscard]] bool has(NodeId node) const { return roles_[node] != Role::left_out; }

    template <typename Visit>
    void for_each_arc(NodeId source, Visit visit) const {
        for (const std::span<Arc> arcs : {walk_.references.of(source), walk_.pointers.of(source)}) {
            for (const Arc& arc : arcs) {
                if (has(source, arc)) visit(arc);
            }
        }
    }

private:
    // A byte for each node stays in the cache, where the nodes would not.
    enum class Role : std::uint8_t { left_out, ordinary, root, root_namespace, old_class };

    // A root needs no path to it, and the class of an instance needs none through that.
    [[nodiscard]] bool has(NodeId source, const Arc& arc) const {
        switch (roles_[arc.target]) {
            case Role::ordinary:
                return true;
            case Role::root_namespace:
                return roles_[source] == Role::root && walk_.nodes[source].verified;
            case Role::old_class:
                return walk_.nodes[arc.target].address != walk_.type(source).address;
            default:
                return false;
        }
    }

    [[nodiscard]] Role role_of(NodeId id) const;
    [[nodiscard]] bool leads_on(NodeId node) const;

    const Walk& walk_;
    Scoped<Vector<Role>> roles_;
};

}  // namespace stepleak::shim::graph

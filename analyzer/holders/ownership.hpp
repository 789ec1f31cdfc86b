// Gives each node of a graph one owner: the most trustworthy kind of holder, by its shortest path that
// does not merely borrow it.
#pragma once

#include <functional>
#include <vector>

#include "holders/holder.hpp"
#include "holders/tensors.hpp"

namespace stepleak::analyzer {

// Each arc leads to its node. The first has no label.
using Path = std::vector<Arc>;

struct Roots {
    std::vector<NodeId> users;  // The user's modules, then their running frames from the outermost in.
    std::vector<NodeId> libraries;
    std::vector<NodeId> handlers;  // Of signals and forks. They reach much that has a better name.
    std::vector<NodeId> agents;    // The frames of the shim's own code, which only borrow the job's objects.
    std::unordered_map<std::string, NodeId> modules;  // Of all those, by name.

    // For each node, whether it is a library's function or class. Importing one does not make it the user's.
    std::vector<bool> is_imported;

    // For each node, whether a library has a global for it. A C module's nameless state says less.
    std::vector<bool> is_global;
};

// Trees of shortest paths, built breadth first. A node is in one tree at most, whose first node is its *top*.
class Forest {
public:
    using Filter = std::function<bool(NodeId source, const Arc& arc)>;

    explicit Forest(const Graph& graph) : graph_(graph), places_(graph.end()) {}

    // Does nothing if the node is in a tree already.
    void add_tree(NodeId top, HolderKind kind);

    // Follows the arcs that pass, starting at the nodes from position `first` of order() on.
    void extend(std::size_t first, const Filter& passes);

    // A path from the user's code wins over one from a library that is a little shorter.
    void add_roots(const Roots& roots, const Filter& passes);

    [[nodiscard]] bool has(NodeId node) const { return places_[node].top != 0; }
    [[nodiscard]] NodeId parent(NodeId node) const { return places_[node].parent; }
    [[nodiscard]] NodeId top(NodeId node) const { return places_[node].top; }
    [[nodiscard]] Arc arc_to(NodeId node) const { return {node, places_[node].label}; }
    [[nodiscard]] HolderKind kind(NodeId node) const { return places_[node].kind; }
    [[nodiscard]] std::uint32_t latest_birth(NodeId node) const { return places_[node].latest_birth; }
    [[nodiscard]] Path path_to(NodeId node) const;

    // Parents come before their children.
    [[nodiscard]] const std::vector<NodeId>& order() const { return order_; }

private:
    struct Place {
        NodeId parent = 0;
        NodeId top = 0;
        std::uint32_t label = 0;
        HolderKind kind{};
        std::uint32_t latest_birth = 0;  // On its path.
    };

    void place_children(NodeId node, const Filter& passes);

    const Graph& graph_;
    std::vector<Place> places_;
    std::vector<NodeId> order_;
};

// A graph in which every node is in a tree. The kind of a tree is what holds its top:
//   python   it is a root
//   cycle    it is garbage, in a cycle that nothing outside it refers to
//   native   something out of the graph holds it, or may
//   lost     a search of the process found no pointer to it
//   unknown  the graph is truncated, or a block that nothing points to was not searched for
struct Ownership {
    Ownership(Graph loaded, const ProcessInfo& process_info);
    Ownership(const Ownership&) = delete;
    Ownership& operator=(const Ownership&) = delete;

    const ProcessInfo& info;
    const Graph graph;
    const Tensors tensors{graph};
    const Roots roots;
    const std::vector<bool> is_shared;  // More than one certain arc leads to the node.
    const Forest forest;
    const std::vector<std::uint64_t> signatures;  // See path_signatures().
};

// The shortest way from the top of a tree back to itself, without its start. Empty if there is none.
Path find_cycle(const Graph& graph, const Forest& forest, NodeId top);

}  // namespace stepleak::analyzer

#include "explain/components.hpp"

#include <algorithm>
#include <cstdint>

namespace stepleak::analyzer {
namespace {

// Tarjan's algorithm, with a stack of its own: a chain may have millions of links.
class Components {
public:
    Components(const Graph& graph, const std::vector<bool>& chosen, bool with_pointers)
        : graph_(graph),
          chosen_(chosen),
          with_pointers_(with_pointers),
          order_(graph.end()),
          low_(graph.end()),
          leader_(graph.end()) {
        for (NodeId node = 1; node < graph.end(); ++node) {
            if (chosen[node] && order_[node] == 0) search_from(node);
        }
    }

    [[nodiscard]] std::vector<std::vector<NodeId>> sources() const {
        std::vector<bool> is_entered(graph_.end());
        for (const NodeId node : finished_) {
            for (const Arc& arc : graph_.arcs_of(node)) {
                if (counts(arc) && leader_[arc.target] != leader_[node])
                    is_entered[leader_[arc.target]] = true;
            }
        }
        std::vector<std::vector<NodeId>> found;
        NodeId leader = 0;
        for (const NodeId node : finished_) {
            if (is_entered[leader_[node]]) continue;
            if (leader_[node] != leader) found.emplace_back();
            leader = leader_[node];
            found.back().push_back(node);
        }
        return found;
    }

private:
    struct Visit {
        NodeId node;
        std::uint32_t next_arc;
    };

    [[nodiscard]] bool counts(const Arc& arc) const {
        return chosen_[arc.target] && (with_pointers_ || arc.is_certain());
    }

    void enter(NodeId node) {
        order_[node] = low_[node] = ++entered_;
        open_.push_back(node);
        path_.push_back({node, 0});
    }

    void leave(NodeId node) {
        path_.pop_back();
        if (!path_.empty()) low_[path_.back().node] = std::min(low_[path_.back().node], low_[node]);
        while (low_[node] == order_[node] && leader_[node] == 0) {
            leader_[open_.back()] = node;
            finished_.push_back(open_.back());
            open_.pop_back();
        }
    }

    void search_from(NodeId start) {
        for (enter(start); !path_.empty();) {
            const NodeId node = path_.back().node;
            const auto arcs = graph_.arcs_of(node);
            if (path_.back().next_arc == arcs.size()) {
                leave(node);
                continue;
            }
            const Arc& arc = arcs[path_.back().next_arc++];
            if (!counts(arc) || leader_[arc.target] != 0) continue;
            if (order_[arc.target] == 0) {
                enter(arc.target);
            } else {
                low_[node] = std::min(low_[node], order_[arc.target]);
            }
        }
    }

    const Graph& graph_;
    const std::vector<bool>& chosen_;
    bool with_pointers_;
    std::uint32_t entered_ = 0;
    std::vector<std::uint32_t> order_;
    std::vector<std::uint32_t> low_;
    std::vector<NodeId> leader_;    // Of its component, once that is finished.
    std::vector<NodeId> finished_;  // Component by component.
    std::vector<NodeId> open_;
    std::vector<Visit> path_;
};

}  // namespace

std::vector<std::vector<NodeId>> source_components(const Graph& graph, const std::vector<bool>& chosen,
                                                   bool with_pointers) {
    return Components(graph, chosen, with_pointers).sources();
}

}  // namespace stepleak::analyzer

// The blocks of one cause in one graph, and what its sites did afterwards: the evidence for a bound.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "holders/piles.hpp"

namespace stepleak::analyzer {

struct Gains {
    const Process& process;
    const Ownership& owners;
    const Ages& ages;
    SnapshotIndex snapshot = 0;  // Of the graph.
    std::vector<Growth> growths;
    std::vector<NodeId> blocks;  // Of the growths' sites.

    [[nodiscard]] const Node& node(NodeId id) const { return owners.graph.nodes[id]; }
    [[nodiscard]] float age(NodeId id) const { return ages.of(node(id).birth); }
    [[nodiscard]] bool is_of(NodeId id, Contents contents) const;

    // The ages at which the growth began, and halfway from there to the graph.
    [[nodiscard]] float start() const;
    [[nodiscard]] float middle() const { return (start() + ages.now()) / 2; }

    // What a site gained between the graph and the end of the growth.
    [[nodiscard]] Live later(SiteId site) const;

    // Whether a holder has all that lasts. If so, gives the factor from its bytes to those of the whole
    // cause, which include mappings and device memory that no pointer leads to.
    [[nodiscard]] std::optional<double> scale_if_all_in(const std::function<bool(NodeId)>& is_held) const;

    // Empty if the sites went on to pass an estimated bound. Else that, or their bytes at the end if more.
    [[nodiscard]] std::optional<double> confirm(double held, double bound) const;
};

}  // namespace stepleak::analyzer

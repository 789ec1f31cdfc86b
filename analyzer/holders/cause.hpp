// Turns a pile into a cause: its holder, its objects, and the site to blame.
#pragma once

#include <span>
#include <vector>

#include "holders/explain.hpp"
#include "holders/piles.hpp"

namespace stepleak::analyzer {

struct DescribedPile {
    Cause cause;                           // Its growths are positions in the span that was given.
    NodeId entry = 0;                      // A typical one.
    std::vector<NodeId> other_containers;  // On the holder's other paths.
    bool is_agents = false;     // Held by stepleak's agent, whose records only follow the job's models.
    std::string pointing_type;  // Of the one object that leads to all the blocks, unless it is a plain one.
    bool is_anonymous = false;  // No Python object is on its path.
};

// Finding other holders takes a search of the graph for each.
DescribedPile describe_pile(const Ownership& owners, const Ages& ages, const Pile& pile,
                            std::span<const Growth> growths, bool wants_other_holders);

}  // namespace stepleak::analyzer

#pragma once

#include <span>
#include <vector>

#include "holders/explain.hpp"
#include "holders/ownership.hpp"
#include "holders/piles.hpp"
#include "holders/tensors.hpp"

namespace stepleak::analyzer {

struct DescribedPile {
    Cause cause;                        // Its growths are positions in the span that was given.
    NodeId entry = 0;                   // A typical one.
    std::vector<NodeId> other_holders;  // The containers on their paths.
    bool is_agents = false;     // Its records of models live as long as those do, so it is never the cause.
    bool is_anonymous = false;  // No Python object is on its path.
};

// Finding other holders takes a search of the graph for each.
DescribedPile describe_pile(const Ownership& owners, const Tensors& tensors, const Ages& ages,
                            const Pile& pile, std::span<const Growth> growths, bool wants_other_holders);

}  // namespace stepleak::analyzer

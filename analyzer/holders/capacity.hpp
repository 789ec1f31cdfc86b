// Finds the bound of a cause whose growth will stop.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "holders/piles.hpp"
#include "holders/stores.hpp"

namespace stepleak::analyzer {

// Serves all the causes of one graph. It goes by their sites, so that it also sees what they put elsewhere.
class Capacities {
public:
    Capacities(const Process& process, const Ownership& owners, const Ages& ages, SnapshotIndex snapshot,
               const Weights::ContentsByPath* at_attaching);

    std::optional<Capacity> of(std::vector<Growth> growths);

private:
    const Process& process_;
    const Ownership& owners_;
    const Ages& ages_;
    SnapshotIndex snapshot_;
    Stores stores_;
    std::unordered_map<SiteId, std::vector<NodeId>> blocks_;
};

}  // namespace stepleak::analyzer

// Finds where the blocks of growing sites pile up.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "detect/growth.hpp"
#include "explain/ages.hpp"
#include "explain/ownership.hpp"

namespace stepleak::analyzer {

// A *pile* is one place that gains things: a list, a cache, an attribute that is rebound to an ever longer
// chain, or the cycles or ownerless objects of one type. Places whose paths read the same are one pile. Each
// thing that it has gained is an *entry*, and owns all that is below it in the forest.
struct Pile {
    std::uint64_t signature = 0;
    std::vector<std::size_t> growths;  // Positions in the input: those that have most of their bytes here.
    std::vector<NodeId> entries;
    std::vector<NodeId> nodes;  // The entries and all below them, parents first.
};

// No growth is in two piles, and one whose site has no block in the graph is in none.
std::vector<Pile> find_piles(const Ownership& owners, const Ages& ages, std::span<const Growth> growths);

// The entries of a pile of tops that have a block of one of these sites at or below them. It has no growths.
Pile part_of(const Ownership& owners, const Pile& pile, const std::unordered_set<SiteId>& sites);

}  // namespace stepleak::analyzer

// What a pile gains in each step or trial.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "holders/piles.hpp"

namespace stepleak::analyzer {

struct PileContents {
    std::vector<ObjectGrowth> objects;     // By the bytes that they account for. Some may not be gained.
    std::map<std::string, Tally> tallies;  // Of the types that are gained.
    NodeId example = 0;                    // One of the first of those, of middle age.
    NodeId example_entry = 0;
    NodeId growing_part =
        0;  // Of a pile that is mostly one entry: the item on the example's path that was added to it.
    double autograd_share = 0;  // Of the bytes: those in or behind autograd nodes.
    double autograd_nodes = 0;  // Per unit.
};

PileContents find_contents(const Ownership& owners, const Ages& ages, const Pile& pile,
                           std::span<const Growth> growths);

}  // namespace stepleak::analyzer

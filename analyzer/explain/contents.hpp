// What a pile gains in each step or trial.
#pragma once

#include <span>
#include <vector>

#include "explain/ages.hpp"
#include "explain/ownership.hpp"
#include "explain/piles.hpp"
#include "explain/tensors.hpp"
#include "model/report.hpp"

namespace stepleak::analyzer {

struct Contents {
    std::vector<ObjectGrowth> objects;  // By the bytes that they account for. Some may not be gained.
    NodeId example = 0;                 // One of the first of those, of middle age.
    NodeId example_entry = 0;
    double autograd_share = 0;  // Of the bytes: those in or behind autograd nodes.
    double autograd_nodes = 0;  // Per unit.
};

Contents find_contents(const Ownership& owners, const Tensors& tensors, const Ages& ages, const Pile& pile,
                       std::span<const Growth> growths);

}  // namespace stepleak::analyzer

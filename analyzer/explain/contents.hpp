// What a pile gains in each step or trial.
#pragma once

#include <unordered_set>
#include <vector>

#include "explain/ages.hpp"
#include "explain/ownership.hpp"
#include "explain/piles.hpp"
#include "explain/tensors.hpp"
#include "model/report.hpp"

namespace stepleak::analyzer {

struct Contents {
    std::vector<ObjectGrowth> objects;  // By the bytes that they account for.
    NodeId example = 0;                 // One of the first of those, of middle age.
    NodeId example_entry = 0;
    double autograd_share = 0;  // Of the bytes: those in or behind autograd nodes.
    double autograd_nodes = 0;  // Per unit.
};

// `sites` are those of the pile's growths, and `bytes_per_unit` is their sum.
Contents find_contents(const Ownership& owners, const Tensors& tensors, const Ages& ages, const Pile& pile,
                       const std::unordered_set<SiteId>& sites, double bytes_per_unit);

}  // namespace stepleak::analyzer

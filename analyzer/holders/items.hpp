// Whether the items of a store stay as they are, and go when it lets go. Only then does it bound them.
#pragma once

#include <span>
#include <vector>

#include "holders/gains.hpp"
#include "holders/stores.hpp"

namespace stepleak::analyzer {

struct Item {
    NodeId node = 0;
    NodeId store = 0;
    std::vector<NodeId> blocks;  // Of the cause. There is at least one.
    float first = 0;             // The ages of those.
    float last = 0;
    double bytes = 0;   // Without the weights of sampling.
    double weight = 0;  // How many items it stands for.
};

// Oldest first, and not empty.
using Items = std::span<const Item>;

// Whether they are added to or made anew and larger.
bool do_items_grow(const Gains& gains, Items items);

// Whether new ones keep being larger than those before.
bool do_items_get_larger(Items items);

// Whether a second container, native code or the newer items would keep them alive.
bool do_items_outlive_store(const Gains& gains, Stores& stores, Items items);

}  // namespace stepleak::analyzer

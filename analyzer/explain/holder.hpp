// Describes who holds a node.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "explain/ownership.hpp"
#include "model/report.hpp"

namespace stepleak::analyzer {

struct Holding {
    Holder holder;
    Path path;
    NodeId entry = 0;  // On the path: what the holder would let go of.
    std::vector<Path> other_paths;
    SiteId owner_site =
        0;  // Of the native block that holds the pointer to a Python object, if that is known.
    std::string advice;
};

// No known pattern has advice for it.
inline bool has_plain_holder(const Holding& holding) {
    return holding.holder.kind == HolderKind::python && holding.holder.detail.empty();
}

// `example` is at or below `entry`, one of `peers`, which are all held in the same way. One node does not
// show that its kind is lost, since stale pointers come and go: the peers together do.
Holding find_holder(const Ownership& owners, NodeId example, NodeId entry, std::span<const NodeId> peers);

// Gives a holder in Python its detail and advice, which uses the last name on the way to `named`.
void advise_by_pattern(const Ownership& owners, NodeId named, Holding& holding);

// Adds the paths by which roots would still reach the example if its holder let go of the entry, and then
// each of those in turn. There are none if the holder dominates it.
void add_other_holders(const Ownership& owners, Holding& holding);

}  // namespace stepleak::analyzer

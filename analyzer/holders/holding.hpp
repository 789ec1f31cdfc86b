// Finds who holds one node of a graph, and in which way.
#pragma once

#include <span>
#include <vector>

#include "holders/ownership.hpp"

namespace stepleak::analyzer {

struct Holding {
    Holder holder;
    Path path;
    NodeId entry = 0;                      // On the path: what the holder would let go of.
    std::vector<NodeId> other_containers;  // On the holder's other paths.
    SiteId owner_site = 0;  // Of the native block that points to a Python object, if that is known.
};

// `example` is at or below `entry`, one of `peers`, which are all held in the same way. One node does not
// show that its kind is lost, since stale pointers come and go: the peers together do.
Holding find_holder(const Ownership& owners, NodeId example, NodeId entry, std::span<const NodeId> peers);

// For a holder in Python: finds its rule, and the way to `container`, whose name the advice uses.
void describe_container(const Ownership& owners, NodeId container, Holding& holding);

// For garbage that grew while it was in use: describes its container, and not its cycle.
void describe_as_dropped(const Ownership& owners, NodeId entry, Holding& holding);

// Adds the paths by which roots would still reach the example if its holder let go of the entry, and then
// each of those in turn. There are none if the holder dominates it.
void add_other_holders(const Ownership& owners, Holding& holding);

// The rule for a well-known way in which a path from a root keeps things, or null.
const Rule* match_path(const Graph& graph, const Path& path, NodeId entry);

// The frames of a job that died of an exception were running, though only `sys.last_traceback` has them now.
// Makes a path through that start at the frame, and says whether it was one.
bool start_at_failed_frame(const Graph& graph, Path& path);

}  // namespace stepleak::analyzer

// The passes of a walk, in the order in which they run.
#pragma once

#include <cstdint>

#include "python/graph/walk.hpp"

namespace stepleak::shim::graph {

// blocks.cpp: copies the ledger's blocks, so that objects can be tied to their sites.
void add_blocks(Walk& walk);

// objects.cpp: adds all that the collector tracks, frozen objects too.
void add_tracked_objects(Walk& walk);

// objects.cpp: gives every node its references, adding the objects that they lead to.
void follow_references(Walk& walk);

// roots.cpp: modules, threads, running frames and handlers.
void add_roots(Walk& walk);

// roots.cpp: adds a root, to which the next references belong. Zero once the walk is full.
NodeId open_root(Walk& walk, TypeId type, Address scanned, const Extra& extra);

// handlers.cpp: the roots for what is called at exit, on a signal and around a fork.
void add_handlers(Walk& walk);

// labels.cpp: names the entries of namespaces, closures and models.
void name_variables(Walk& walk);

// pointers.cpp: adds the blocks that are no objects, and the pointers between all nodes.
void follow_pointers(Walk& walk);

// search.cpp: fills in `reached`. False if there is no memory for it.
[[nodiscard]] bool mark_reached(Walk& walk);

// search.cpp: if memory that no root reaches piles up, looks for pointers to it in the whole process. This
// thread's stack is left out below `stack_in_use`, where the walk itself has left addresses.
void search_memory(Walk& walk, std::uint32_t sequence, Address stack_in_use);

// writer.cpp
void write_graph(Walk& walk, std::uint32_t sequence);

}  // namespace stepleak::shim::graph

// A word of native memory may point to a block by chance, long after it meant anything, or just to list it.
#pragma once

#include "records/graph.hpp"

namespace stepleak::analyzer {

// Takes the name of a library's static data off a native block unless that library had a part in allocating
// it, or points to several blocks of its site. One such word would otherwise claim a whole list or tree. For
// the site's newest block the name stays, with a caveat.
void doubt_static_pointers(const Process& process, Graph& graph);

// The CUDA driver lists all the memory that it has handed out and owns none of it. Without this, one stale
// word that leads into its lists would make its object the holder of any allocation.
void drop_driver_pointers(const Process& process, Graph& graph);

// The blocks of one site are alike. A pointer to what another line allocated is stray if few of them have
// one. It must not be the shortest way into a chain that has a real holder.
void mark_stray_pointers(const Process& process, Graph& graph);

// Applies all three. Throws MalformedRecord.
Graph load_without_doubtful_pointers(const Process& process, const StoredGraph& stored);

}  // namespace stepleak::analyzer

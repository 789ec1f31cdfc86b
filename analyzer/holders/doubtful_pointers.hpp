// A word of native memory may point to a block by chance, long after it meant anything, or just to list it.
#pragma once

#include "records/graph.hpp"

namespace stepleak::analyzer {

// The CUDA driver lists all the memory that it has handed out and owns none of it. Without this, one stale
// word that leads into its lists would make its object the holder of any allocation.
void drop_driver_pointers(const Process& process, Graph& graph);

// Does that, and lowers the trust in pointers that are probably stale. Throws MalformedRecord.
Graph load_without_doubtful_pointers(const Process& process, const StoredGraph& stored);

}  // namespace stepleak::analyzer

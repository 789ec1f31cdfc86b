#include "python/graph/graph.hpp"

#include "python/graph/passes.hpp"
#include "python/graph/runtime.hpp"
#include "python/graph/walk.hpp"

namespace stepleak::shim {

void take_graph(const Inside& /*inside*/, std::uint32_t snapshot_sequence) {
    const graph::Runtime* runtime = graph::find_runtime();
    if (runtime == nullptr) return;

    graph::Walk walk(*runtime);
    if (!walk.start()) return;
    graph::add_blocks(walk);
    graph::add_tracked_objects(walk);
    graph::follow_references(walk);
    graph::add_roots(walk);
    graph::name_variables(walk);
    graph::follow_pointers(walk);
    if (!graph::mark_reached(walk)) return;
    graph::search_memory(walk, snapshot_sequence, address_of(__builtin_frame_address(0)));
    graph::write_graph(walk, snapshot_sequence);
}

}  // namespace stepleak::shim

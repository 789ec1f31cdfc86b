#include "python/graph/graph.hpp"

#include <utility>

#include "dump/dump.hpp"
#include "python/graph/passes.hpp"
#include "python/graph/runtime.hpp"
#include "python/graph/walk.hpp"

namespace stepleak::shim {
namespace {

void report_lack_of_memory() {
    static constinit bool is_reported = false;
    const Locked locked;
    if (!locked || std::exchange(is_reported, true)) return;
    write_problem(
        locked, format::Severity::note,
        "an object graph was left out because the job was close to its memory limit, so holders may be "
        "missing; give it more memory");
}

bool run_passes(graph::Walk& walk) {
    for (const auto pass : {graph::add_blocks, graph::add_tracked_objects, graph::follow_references,
                            graph::add_roots, graph::name_variables, graph::follow_pointers}) {
        pass(walk);
        if (walk.starved) return false;
    }
    return graph::mark_reached(walk);
}

}  // namespace

void take_graph(const Inside& /*inside*/, std::uint32_t snapshot_sequence) {
    const graph::Runtime* runtime = graph::find_runtime();
    if (runtime == nullptr) return;

    graph::Walk walk(*runtime);
    if (walk.start() && run_passes(walk)) {
        graph::search_memory(walk, snapshot_sequence, address_of(__builtin_frame_address(0)));
        graph::write_graph(walk, snapshot_sequence);
    } else if (walk.starved) {
        report_lack_of_memory();
    }
}

}  // namespace stepleak::shim

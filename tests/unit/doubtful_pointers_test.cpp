#include "holders/doubtful_pointers.hpp"

#include "catch.hpp"

using namespace stepleak::analyzer;

namespace {

// Each gets a site, a stack, a frame and a module of its own, all with its own number.
void add_block(Process& process, Graph& graph, const char* library, const char* pool, NodeId points_to) {
    const NodeId id = graph.end();
    process.modules[id].path = library;
    process.frames[id] = {.kind = FrameKind::native, .module = id};
    process.stacks.try_emplace(id, {.frame = id, .depth = 1});
    process.site_positions.try_emplace(id, process.sites.size());
    SiteHistory& site = process.sites.emplace_back();
    site.pool.domain = Domain(stepleak::format::built_in_pools.at(built_in_row(pool)));
    site.stack = id;
    graph.nodes.push_back({.site = id, .first_arc = static_cast<std::uint32_t>(graph.arcs.size())});
    graph.arcs.push_back({points_to, stepleak::format::graph::label(Edge::pointer)});
}

}  // namespace

TEST_CASE("The driver's pointer to device memory holds nothing, and a library's does") {
    Process process;
    Graph graph;
    graph.types.push_back({.kind = Kind::block});
    add_block(process, graph, "/lib/libcuda.so.1", "heap", 2);
    add_block(process, graph, "/lib/libcuda.so.1", "heap", 4);
    add_block(process, graph, "/lib/libcudnn.so.9", "heap", 4);
    add_block(process, graph, "/lib/libcudnn.so.9", "cuda", 1);

    drop_driver_pointers(process, graph);
    CHECK(graph.follow(1, Edge::pointer) == 2);
    CHECK(graph.arcs_of(2).empty());
    CHECK(graph.follow(3, Edge::pointer) == 4);
    CHECK(graph.nodes[4].has(NodeFlag::pointed_into));
}

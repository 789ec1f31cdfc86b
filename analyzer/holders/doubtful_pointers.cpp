#include "holders/doubtful_pointers.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "rules/rules.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t min_blocks_pointed_to = 3;  // So many pointers to one site's blocks are no chance.

// At most one in so many of a site's blocks has a stray pointer to a given line.
constexpr std::size_t blocks_per_stray = 4;

// The loader knows a library by the name of a link, and the kernel by that of the file.
std::string_view library_stem(std::string_view path) {
    const std::string_view name = base_name(path);
    return name.substr(0, name.find_first_of(".-"));
}

bool is_in_stack(const Process& process, StackId stack, std::string_view library) {
    std::vector<FrameId> frames = process.frames_of(stack);
    // libc starts every thread, so it counts only where it calls malloc itself.
    if (library_stem(library) == "libc" && !frames.empty()) frames.erase(frames.begin() + 1, frames.end());
    return std::ranges::any_of(frames, [&](FrameId frame) {
        const auto module = process.modules.find(process.frames.at(frame).module);
        return module != process.modules.end() && library_stem(module->second.path) == library_stem(library);
    });
}

// The line that allocated a node. A block with no site goes by the first one that it leads to.
FrameId line_behind(const Process& process, const Graph& graph, UserLines& lines, NodeId id) {
    constexpr int max_hops = 4;
    constexpr std::size_t max_arcs_tried = 8;
    const auto has_site = [&](const Arc& arc) { return graph.nodes[arc.target].site != 0; };
    for (int hop = 0; hop < max_hops && graph.nodes[id].site == 0 && graph.is_block(id); ++hop) {
        const std::span<const Arc> arcs =
            graph.arcs_of(id).first(std::min(graph.arcs_of(id).size(), max_arcs_tried));
        if (arcs.empty()) break;
        const auto next = std::ranges::find_if(arcs, has_site);
        id = (next != arcs.end() ? *next : arcs.front()).target;
    }
    const SiteHistory* site = process.site(graph.nodes[id].site);
    return site != nullptr ? lines.line(site->stack) : 0;
}

// Takes the name of a library's static data off a native block unless that library had a part in allocating
// it, or points to several blocks of its site. One such word would otherwise claim a whole list or tree. For
// the site's newest block the name stays, with a caveat.
void doubt_static_pointers(const Process& process, Graph& graph) {
    std::map<std::pair<SiteId, std::string>, std::vector<NodeId>> claims;
    std::unordered_map<SiteId, std::uint32_t> last_births;
    for (NodeId id = 1; id < graph.end(); ++id) {
        const Node& node = graph.nodes[id];
        if (graph.is_block(id)) last_births[node.site] = std::max(last_births[node.site], node.birth);
        if (node.has(NodeFlag::pointed_at) && node.origin != 0 && graph.is_block(id))
            claims[{node.site, graph.names[node.origin]}].push_back(id);
    }
    for (const auto& [claim, blocks] : claims) {
        const SiteHistory* site = process.site(claim.first);
        if (blocks.size() >= min_blocks_pointed_to ||
            (site != nullptr && is_in_stack(process, site->stack, claim.second)))
            continue;
        for (const NodeId id : blocks) {
            // The head of a list follows the newest block, and so does a note of the last pointer seen.
            const bool is_newest = graph.nodes[id].birth == last_births[claim.first];
            graph.nodes[id].is_origin_doubtful = is_newest;
            if (!is_newest) graph.nodes[id].origin = 0;
        }
    }
}

// The blocks of one site are alike. A pointer to what another line allocated is stray if few of them have
// one. It must not be the shortest way into a chain that has a real holder.
void mark_stray_pointers(const Process& process, Graph& graph) {
    struct Crossing {
        std::size_t sources = 0;
        NodeId last_source = 0;
        std::vector<std::uint32_t> arcs;
    };
    UserLines lines(process);
    std::map<std::pair<SiteId, FrameId>, Crossing> crossings;
    std::unordered_map<SiteId, std::size_t> block_counts;
    for (NodeId id = 1; id < graph.end(); ++id) {
        if (graph.nodes[id].site != 0 && graph.is_block(id)) ++block_counts[graph.nodes[id].site];
    }
    for (NodeId id = 1; id < graph.end(); ++id) {
        const Node& node = graph.nodes[id];
        if (node.site == 0 || !graph.is_block(id) || graph.arcs_of(id).empty() ||
            block_counts[node.site] < blocks_per_stray)
            continue;
        const FrameId own_line = line_behind(process, graph, lines, id);
        for (std::uint32_t i = node.first_arc; i < node.first_arc + graph.arcs_of(id).size(); ++i) {
            if (graph.arcs[i].is_certain()) continue;
            const FrameId line = line_behind(process, graph, lines, graph.arcs[i].target);
            if (line == 0 || line == own_line) continue;
            Crossing& crossing = crossings[{node.site, line}];
            crossing.sources += std::exchange(crossing.last_source, id) != id ? 1 : 0;
            crossing.arcs.push_back(i);
        }
    }
    for (const auto& [ends, crossing] : crossings) {
        if (crossing.sources * blocks_per_stray > block_counts[ends.first]) continue;
        for (const std::uint32_t arc : crossing.arcs) graph.arcs[arc].label = Arc::stray;
    }
}

}  // namespace

void drop_driver_pointers(const Process& process, Graph& graph) {
    const auto is_from_driver = [&](NodeId id) {
        const SiteHistory* site = process.site(graph.nodes[id].site);
        return site != nullptr && site->pool.holds(Contents::heap_blocks) &&
               std::ranges::any_of(rules(), [&](const Rule& rule) {
                   return rule.sign == Sign::lists_blocks && is_in_stack(process, site->stack, rule.library);
               });
    };
    const auto is_handed_out = [&](NodeId id) {
        const SiteHistory* site = graph.is_block(id) ? process.site(graph.nodes[id].site) : nullptr;
        return site != nullptr && !site->pool.holds(Contents::heap_blocks) &&
               !site->pool.holds(Contents::objects);
    };
    std::size_t kept = 0;
    for (NodeId id = 1; id < graph.end(); ++id) {
        const std::span<const Arc> arcs = graph.arcs_of(id);
        graph.nodes[id].first_arc = kept;
        for (const Arc arc : arcs) {
            if (!arc.is_certain() && graph.is_block(id) && is_handed_out(arc.target) && is_from_driver(id)) {
                // The search did not look for a block that seemed to be reached, so it cannot be called lost.
                graph.nodes[arc.target].flags |= NodeFlag::pointed_into;
            } else {
                graph.arcs[kept++] = arc;
            }
        }
    }
    graph.arcs.resize(kept);
}

Graph load_without_doubtful_pointers(const Process& process, const StoredGraph& stored) {
    Graph graph = load_graph(process, stored);
    doubt_static_pointers(process, graph);
    drop_driver_pointers(process, graph);
    mark_stray_pointers(process, graph);
    return graph;
}

}  // namespace stepleak::analyzer

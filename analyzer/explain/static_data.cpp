#include "explain/static_data.hpp"

#include <algorithm>
#include <map>
#include <string_view>

#include "model/user_code.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t several = 3;

// The loader knows a library by the name of a link, and the kernel by that of the file.
std::string_view library_stem(std::string_view path) {
    const std::string_view name = base_name(path);
    return name.substr(0, name.find_first_of(".-"));
}

bool is_in_stack(const Process& process, StackId stack, std::string_view library) {
    return std::ranges::any_of(process.frames_of(stack), [&](FrameId frame) {
        const auto module = process.modules.find(process.frames.at(frame).module);
        return module != process.modules.end() && library_stem(module->second.path) == library_stem(library);
    });
}

}  // namespace

void doubt_static_pointers(const Process& process, Graph& graph) {
    std::map<std::pair<SiteId, std::string_view>, std::vector<NodeId>> claims;
    for (NodeId id = 1; id < graph.end(); ++id) {
        const Node& node = graph.nodes[id];
        if (node.has(NodeFlag::pointed_at) && node.origin != 0 && graph.is_block(id))
            claims[{node.site, graph.names[node.origin]}].push_back(id);
    }
    for (const auto& [claim, blocks] : claims) {
        const SiteHistory* site = process.site(claim.first);
        if (blocks.size() >= several || (site != nullptr && is_in_stack(process, site->stack, claim.second)))
            continue;
        for (const NodeId id : blocks) graph.nodes[id].origin = 0;
    }
}

}  // namespace stepleak::analyzer

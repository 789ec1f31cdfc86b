#include "holders/leftovers.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "holders/holding.hpp"

namespace stepleak::analyzer {
namespace {

// Libraries keep small modules of their own.
constexpr double min_bytes = 64 * 1024;
constexpr std::size_t max_notes = 3;

Forest reach_from_users(const Ownership& owners) {
    Forest forest(owners.graph);
    for (const NodeId root : owners.roots.users) forest.plant(root, HolderKind::python);
    forest.grow(0, [&](NodeId /*source*/, const Arc& arc) {
        return arc.is_certain() && !owners.roots.is_imported[arc.target];
    });
    return forest;
}

// The bytes of the parameters and buffers of each outermost model.
std::map<NodeId, double> weigh_models(const Graph& graph, const Tensors& tensors) {
    constexpr int max_depth = 32;
    std::map<NodeId, double> bytes;
    for (const auto& [node, tensor] : graph.tensors) {
        NodeId model = tensors.model_of(node);
        for (int depth = 0; depth < max_depth && tensors.model_of(model) != 0; ++depth)
            model = tensors.model_of(model);
        if (model != 0 && tensors.data_of(node) != 0)
            bytes[model] += static_cast<double>(tensors.describe(node)->local_bytes);
    }
    return bytes;
}

struct Leftover {
    NodeId model = 0;
    int count = 0;
    double bytes = 0;
};

}  // namespace

Remarks find_leftover_models(const Ownership& owners, const Tensors& tensors) {
    const Graph& graph = owners.graph;
    const auto models = weigh_models(graph, tensors);
    if (graph.truncated || models.empty()) return {};
    const Forest users = reach_from_users(owners);
    std::map<std::uint64_t, Leftover> by_path;
    for (const auto& [model, bytes] : models) {
        if (bytes < min_bytes || users.has(model) || owners.forest.kind(model) != HolderKind::python)
            continue;
        if (std::ranges::count(owners.roots.handlers, owners.forest.top(model)) != 0) continue;
        Path path = owners.forest.path_to(model);
        if (!std::ranges::all_of(path, &Arc::is_certain) || start_at_dying_frame(graph, path)) continue;
        Leftover& leftover = by_path[owners.signatures[model]];
        leftover = {model, leftover.count + 1, leftover.bytes + bytes};
    }

    std::vector<Leftover> leftovers;
    leftovers.reserve(by_path.size());
    for (const auto& [signature, leftover] : by_path) leftovers.push_back(leftover);
    std::ranges::stable_sort(leftovers, std::greater{}, &Leftover::bytes);
    leftovers.resize(std::min(leftovers.size(), max_notes));

    Remarks notes;
    for (const Leftover& leftover : leftovers) {
        const Path path = owners.forest.path_to(leftover.model);
        notes.emplace_back(remark::LeftoverModels{leftover.count, leftover.bytes,
                                                  path_label(spell_path(graph, owners.info, path)),
                                                  match_path(graph, path, path.back().target)});
    }
    return notes;
}

}  // namespace stepleak::analyzer

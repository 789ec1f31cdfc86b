#include "holders/instances.hpp"

#include <algorithm>
#include <map>

#include "base/spelling.hpp"
#include "holders/holding.hpp"
#include "holders/tensors.hpp"

namespace stepleak::analyzer {
namespace {

bool matches(const Graph& graph, TypeId type, std::span<const std::string> names) {
    const std::string full = graph.type_name(type);
    const Kind kind = graph.types[type].kind;
    const auto is_match = [&](const std::string& name) {
        if (kind == Kind::tensor && (name == "Tensor" || name == "torch.Tensor")) return true;
        if (kind == Kind::model && (name == "Module" || name == "nn.Module" || name == "torch.nn.Module"))
            return true;
        return full == name || full.ends_with("." + name) || full.ends_with("::" + name);
    };
    return !full.empty() && (names.empty() || std::ranges::any_of(names, is_match));
}

// When each node was allocated, or 0 if that is not known. Small blocks have no site while a job starts up,
// but the data of tensors always has: a tensor without a site goes by its data, and a model by its
// parameters.
std::vector<std::uint32_t> find_births(const Graph& graph, const Tensors& tensors) {
    constexpr int max_depth = 32;
    std::vector<std::uint32_t> births(graph.end());
    for (NodeId node = 1; node < graph.end(); ++node) births[node] = graph.nodes[node].birth;
    for (const auto& [tensor, unused] : graph.tensors) {
        const std::uint32_t birth = graph.nodes[tensors.data_of(tensor)].birth;
        NodeId node = tensor;
        for (int depth = 0; birth != 0 && node != 0 && depth < max_depth;
             ++depth, node = tensors.model_of(node)) {
            if (graph.nodes[node].site == 0 && (births[node] == 0 || birth < births[node]))
                births[node] = birth;
        }
    }
    return births;
}

std::vector<double> find_owned_bytes(const Ownership& owners) {
    std::vector<double> bytes(owners.graph.end());
    const auto& order = owners.forest.order();
    for (std::size_t i = order.size(); i-- > 0;) {
        bytes[order[i]] += owners.graph.nodes[order[i]].bytes();
        bytes[owners.forest.parent(order[i])] += bytes[order[i]];
    }
    return bytes;
}

struct Gathered {
    std::vector<NodeId> nodes;
    double bytes = 0;
};

InstanceGroup describe(const Ownership& owners, const Tensors& tensors, const Gathered& gathered) {
    const Graph& graph = owners.graph;
    const NodeId example = gathered.nodes[gathered.nodes.size() / 2];
    std::vector<NodeId> tops;
    tops.reserve(gathered.nodes.size());
    for (const NodeId node : gathered.nodes) tops.push_back(owners.forest.top(node));
    Holding holding = find_holder(owners, example, example, tops);
    add_other_holders(owners, holding);

    const NodeId data = tensors.data_of(example);
    return {graph.type_name(graph.nodes[example].type),
            gathered.nodes.size(),
            gathered.bytes,
            tensors.describe(example),
            std::move(holding.holder),

            graph.nodes[data != 0 ? data : example].site};
}

}  // namespace

std::vector<LiveType> count_types(const Graph& graph, std::span<const std::string> names) {
    std::map<std::string, LiveType> by_name;
    for (TypeId type = 0; type < graph.types.size(); ++type) {
        if (graph.types[type].live_count == 0 || !matches(graph, type, names)) continue;
        LiveType& live = by_name[graph.type_name(type)];
        live.count += graph.types[type].live_count;
        live.bytes += graph.types[type].live_bytes;
    }
    std::vector<LiveType> types;
    types.reserve(by_name.size());
    for (const auto& [name, live] : by_name) types.push_back({name, live.count, live.bytes});
    std::ranges::stable_sort(types, std::greater{}, &LiveType::bytes);
    return types;
}

std::string closest_type(const Graph& graph, const std::string& name) {
    const auto is_live = [&](const std::string& one) {
        return !count_types(graph, std::span(&one, 1)).empty();
    };
    const auto last_part = [](std::string_view full) { return full.substr(full.find_last_of(".:") + 1); };
    const std::vector<LiveType> types = count_types(graph, {});
    std::vector<std::string_view> known;
    for (const char* family : {"Tensor", "Module"}) {
        if (is_live(family)) known.emplace_back(family);
    }
    for (const LiveType& live : types) known.push_back(last_part(live.type));
    return std::string(closest_word(last_part(name), known));
}

std::vector<InstanceGroup> group_instances(const Ownership& owners, std::span<const std::string> names,
                                           std::optional<std::uint32_t> since, std::size_t max_groups) {
    const Graph& graph = owners.graph;
    const Tensors tensors(graph);
    const auto births = find_births(graph, tensors);
    const auto owned_bytes = find_owned_bytes(owners);
    std::vector<bool> is_wanted(graph.types.size());
    for (TypeId type = 0; type < graph.types.size(); ++type) is_wanted[type] = matches(graph, type, names);

    std::vector<bool> is_listed(graph.end());  // Itself, or as part of one above it.
    std::map<std::uint64_t, Gathered> by_path;
    for (const NodeId node : owners.forest.order()) {
        is_listed[node] = is_listed[owners.forest.parent(node)];
        if (is_listed[node] || !is_wanted[graph.nodes[node].type] || (since && births[node] <= *since))
            continue;
        is_listed[node] = true;
        Gathered& gathered = by_path[owners.signatures[node]];
        gathered.nodes.push_back(node);
        gathered.bytes += owned_bytes[node];
    }

    std::vector<const Gathered*> ranked;
    ranked.reserve(by_path.size());
    for (const auto& [signature, gathered] : by_path) ranked.push_back(&gathered);
    std::ranges::stable_sort(ranked, std::greater{}, [](const Gathered* gathered) {
        return std::pair(gathered->bytes, gathered->nodes.size());
    });
    std::vector<InstanceGroup> groups;
    for (std::size_t i = 0; i < std::min(ranked.size(), max_groups); ++i)
        groups.push_back(describe(owners, tensors, *ranked[i]));
    return groups;
}

}  // namespace stepleak::analyzer

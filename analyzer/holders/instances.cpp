#include "holders/instances.hpp"

#include <algorithm>
#include <map>

#include "base/spelling.hpp"
#include "holders/holding.hpp"
#include "holders/path.hpp"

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
    std::vector<std::uint32_t> births(graph.end());
    for (NodeId node = 1; node < graph.end(); ++node) births[node] = graph.nodes[node].birth;
    for (const auto& [tensor, unused] : graph.tensors) {
        const std::uint32_t birth = graph.nodes[tensors.data_of(tensor)].birth;
        if (birth == 0) continue;
        for (const NodeId node : tensors.with_its_models(tensor)) {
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

// Instances whose paths read the same.
struct Instances {
    std::vector<NodeId> nodes;
    double bytes = 0;
};

template <typename Key, typename Value, typename Size>
std::vector<Value> largest_first(std::map<Key, Value> map, const Size& size, std::size_t most = SIZE_MAX) {
    std::vector<Value> values;
    values.reserve(map.size());
    for (auto& [key, value] : map) values.push_back(std::move(value));
    std::ranges::stable_sort(values, std::greater{}, size);
    values.resize(std::min(values.size(), most));
    return values;
}

InstanceGroup describe(const Ownership& owners, const Instances& instances) {
    const NodeId example = instances.nodes[instances.nodes.size() / 2];
    std::vector<NodeId> tops = instances.nodes;
    for (NodeId& node : tops) node = owners.forest.top(node);
    Holding holding = find_holder(owners, example, example, tops);
    add_other_holders(owners, holding);
    const NodeId data = owners.tensors.data_of(example);
    return {owners.graph.type_name(owners.graph.nodes[example].type),
            instances.nodes.size(),
            instances.bytes,
            owners.tensors.describe(example),
            std::move(holding.holder),
            owners.graph.nodes[data != 0 ? data : example].site};
}

Forest reach_from_users(const Ownership& owners) {
    Forest forest(owners.graph);
    for (const NodeId root : owners.roots.users) forest.add_tree(root, HolderKind::python);
    forest.extend(0, [&](NodeId /*source*/, const Arc& arc) {
        return arc.is_certain() && !owners.roots.is_imported[arc.target];
    });
    return forest;
}

// The bytes of the parameters and buffers of each outermost model.
std::map<NodeId, double> weigh_models(const Graph& graph, const Tensors& tensors) {
    std::map<NodeId, double> bytes;
    for (const auto& [node, tensor] : graph.tensors) {
        if (tensors.is_in_model(node) && tensors.data_of(node) != 0)
            bytes[tensors.with_its_models(node).back()] +=
                static_cast<double>(tensors.describe(node)->local_bytes);
    }
    return bytes;
}

}  // namespace

std::vector<LiveType> count_types(const Graph& graph, std::span<const std::string> names) {
    std::map<std::string, LiveType> by_name;
    for (TypeId type = 0; type < graph.types.size(); ++type) {
        if (graph.types[type].live_count == 0 || !matches(graph, type, names)) continue;
        LiveType& live = by_name[graph.type_name(type)];
        live.type = graph.type_name(type);
        live.count += graph.types[type].live_count;
        live.bytes += graph.types[type].live_bytes;
    }
    return largest_first(std::move(by_name), &LiveType::bytes);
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
    const auto births = find_births(graph, owners.tensors);
    const auto owned_bytes = find_owned_bytes(owners);
    std::vector<bool> is_wanted(graph.types.size());
    for (TypeId type = 0; type < graph.types.size(); ++type) is_wanted[type] = matches(graph, type, names);

    std::vector<bool> is_listed(graph.end());  // Itself, or as part of one above it.
    std::map<std::uint64_t, Instances> by_path;
    for (const NodeId node : owners.forest.order()) {
        is_listed[node] = is_listed[owners.forest.parent(node)];
        if (is_listed[node] || !is_wanted[graph.nodes[node].type] || (since && births[node] <= *since))
            continue;
        is_listed[node] = true;
        Instances& instances = by_path[owners.signatures[node]];
        instances.nodes.push_back(node);
        instances.bytes += owned_bytes[node];
    }

    const auto size = [](const Instances& instances) {
        return std::pair(instances.bytes, instances.nodes.size());
    };
    std::vector<InstanceGroup> groups;
    for (const Instances& instances : largest_first(std::move(by_path), size, max_groups))
        groups.push_back(describe(owners, instances));
    return groups;
}

Remarks find_leftover_models(const Ownership& owners) {
    constexpr double min_bytes = 64 << 10;  // Libraries keep small modules of their own.
    constexpr std::size_t max_notes = 3;
    const Graph& graph = owners.graph;
    const auto models = weigh_models(graph, owners.tensors);
    if (graph.truncated || models.empty()) return {};
    const Forest users = reach_from_users(owners);
    std::map<std::uint64_t, Instances> by_path;
    for (const auto& [model, bytes] : models) {
        if (bytes < min_bytes || users.has(model) || owners.forest.kind(model) != HolderKind::python)
            continue;
        if (std::ranges::count(owners.roots.handlers, owners.forest.top(model)) != 0) continue;
        Path path = owners.forest.path_to(model);
        if (!std::ranges::all_of(path, &Arc::is_certain) || start_at_failed_frame(graph, path)) continue;
        Instances& instances = by_path[owners.signatures[model]];
        instances.nodes.push_back(model);
        instances.bytes += bytes;
    }
    Remarks notes;
    for (const auto& [nodes, bytes] : largest_first(std::move(by_path), &Instances::bytes, max_notes)) {
        const Path path = owners.forest.path_to(nodes.back());
        notes.emplace_back(remark::LeftoverModels{static_cast<int>(nodes.size()), bytes,
                                                  path_label(spell_path(owners, path)),
                                                  match_path(graph, path, nodes.back())});
    }
    return notes;
}

}  // namespace stepleak::analyzer

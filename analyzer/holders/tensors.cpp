#include "holders/tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "stepleak/dtypes.hpp"

namespace stepleak::analyzer {
namespace {

using format::graph::Dtype;
using format::graph::dtypes;

// c10::DeviceType
constexpr std::array<std::string_view, 15> device_types = {"cpu",    "cuda",  "mkldnn", "opengl", "opencl",
                                                           "ideep",  "hip",   "fpga",   "maia",   "xla",
                                                           "vulkan", "metal", "xpu",    "mps",    "meta"};

// A view is reported as one if its storage is this many times its size.
constexpr double view_ratio = 4;

const Dtype* find_dtype(const GraphTensor& tensor) {
    const auto* dtype = std::ranges::find(dtypes, tensor.dtype, &Dtype::number);
    return dtype != dtypes.end() ? dtype : nullptr;
}

// 0 for an unknown dtype.
double own_bytes(const GraphTensor& tensor) {
    constexpr double most = 1e18;
    const Dtype* dtype = find_dtype(tensor);
    double bytes = dtype != nullptr ? dtype->size : 0;
    for (const std::int64_t size : tensor.shape)
        bytes = std::clamp(bytes * static_cast<double>(size), 0.0, most);
    return bytes;
}

std::string device_name(const GraphTensor& tensor) {
    if (tensor.device_type == format::graph::unknown_device) return "";
    const std::string type = tensor.device_type < device_types.size()
                                 ? std::string(device_types.at(tensor.device_type))
                                 : fmt::format("device type {}", tensor.device_type);
    return tensor.device_index < 0 ? type : fmt::format("{}:{}", type, tensor.device_index);
}

}  // namespace

Tensors::Tensors(const Graph& graph) : graph_(graph) {
    for (NodeId model = 1; model < graph.end(); ++model) {
        if (graph.kind(model) != Kind::model) continue;
        for (const std::string_view table : model_tables) {
            for (const Arc& arc : graph.arcs_of(graph.attribute(model, table))) {
                if (arc.kind() == Edge::attribute)
                    members_.try_emplace(arc.target, Membership{model, arc.value()});
            }
        }
    }
}

std::vector<NodeId> Tensors::with_its_models(NodeId node) const {
    constexpr std::size_t max_depth = 32;  // Models may contain each other.
    std::vector<NodeId> nodes = {node};
    while (nodes.size() <= max_depth && is_in_model(nodes.back()))
        nodes.push_back(members_.at(nodes.back()).model);
    return nodes;
}

NodeId Tensors::local_part(NodeId node) const {
    const NodeId local = graph_.attribute(node, "_local_tensor");
    return graph_.tensors.contains(local) ? local : node;
}

NodeId Tensors::data_of(NodeId node) const {
    return graph_.tensors.contains(node) ? graph_.follow(local_part(node), Edge::storage) : 0;
}

std::int64_t Tensors::pinned_bytes(NodeId node) const {
    if (!graph_.tensors.contains(node)) return 0;
    const GraphTensor& tensor = graph_.tensors.at(local_part(node));
    const bool is_small_view = find_dtype(tensor) != nullptr &&
                               own_bytes(tensor) * view_ratio <= static_cast<double>(tensor.storage_bytes);
    return is_small_view ? static_cast<std::int64_t>(tensor.storage_bytes) : 0;
}

std::optional<TensorInfo> Tensors::describe(NodeId node) const {
    const auto found = graph_.tensors.find(node);
    if (found == graph_.tensors.end()) return std::nullopt;
    const GraphTensor& tensor = found->second;
    const Dtype* dtype = find_dtype(tensor);
    TensorInfo info;
    info.shape = tensor.shape;
    info.dtype = dtype != nullptr ? std::string(dtype->name) : fmt::format("dtype {}", tensor.dtype);
    info.device = device_name(tensor);
    info.placement = graph_.names[tensor.placement];
    info.mesh = fmt::to_string(fmt::join(tensor.mesh, "x"));
    const std::vector<NodeId> parts = with_its_models(node);
    for (std::size_t i = 0; i + 1 < parts.size(); ++i)
        info.name.insert(0, graph_.names[members_.at(parts[i]).name] + (i == 0 ? "" : "."));
    const bool is_own_shard = local_part(node) == node && tensor.placement != 0;
    info.local_bytes = is_own_shard
                           ? static_cast<std::int64_t>(tensor.storage_bytes)
                           : static_cast<std::int64_t>(own_bytes(graph_.tensors.at(local_part(node))));
    return info;
}

}  // namespace stepleak::analyzer

// The tensors and arrays in an object graph, and the models that they belong to.
#pragma once

#include <array>
#include <unordered_map>

#include "holders/holder.hpp"
#include "records/graph.hpp"

namespace stepleak::analyzer {

// The attributes in which a model keeps its parts.
inline constexpr std::array<std::string_view, 3> model_tables = {"_modules", "_parameters", "_buffers"};

class Tensors {
public:
    explicit Tensors(const Graph& graph);

    // Empty if the node is no tensor, or one that the shim could not read.
    [[nodiscard]] std::optional<TensorInfo> describe(NodeId node) const;

    // The block that holds its data, or its local shard's. 0 if that has no site.
    [[nodiscard]] NodeId data_of(NodeId node) const;

    // The size of its storage if it is a view of a small part of that, and otherwise 0.
    [[nodiscard]] std::int64_t pinned_bytes(NodeId node) const;

    // The node, the model that it is a parameter, buffer or submodule of, and so on outwards.
    [[nodiscard]] std::vector<NodeId> with_its_models(NodeId node) const;
    [[nodiscard]] bool is_in_model(NodeId node) const { return members_.contains(node); }

private:
    struct Membership {
        NodeId model = 0;
        NameId name = 0;
    };

    [[nodiscard]] NodeId local_part(NodeId node) const;

    const Graph& graph_;
    std::unordered_map<NodeId, Membership> members_;
};

}  // namespace stepleak::analyzer

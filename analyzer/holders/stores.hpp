// The places in an object graph that take only so many items, and which of them each node lies in.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "holders/earlier.hpp"

namespace stepleak::analyzer {

// A *store* is a container that is within its capacity, an optimizer's state, or its parameters' gradients.
struct Store {
    enum class Kind : std::uint8_t { container, state, gradients };

    Kind kind{};
    bool is_enforced = false;  // It cannot pass its capacity.
    NodeId owner = 0;          // The object that it was made with.
    double length = 0;         // 0 for gradients, which only their blocks show.
    double capacity = 0;
    double spare_bytes = 0;              // Of the parameters that `length` leaves out.
    std::uint32_t newest_parameter = 0;  // Its birth.
};

struct Slot {
    NodeId store = 0;
    NodeId item = 0;  // 0 for the store's own tables.
};

class Stores {
public:
    // `at_attaching` is null unless the process was attached to.
    Stores(const Ownership& owners, const Weights::ContentsByPath* at_attaching);

    // In the innermost store above the node.
    [[nodiscard]] Slot slot_of(NodeId node) const { return slots_[node]; }
    [[nodiscard]] const std::unordered_map<NodeId, Store>& all() const { return stores_; }

    // The bytes of the parameter that an item of an optimizer belongs to.
    [[nodiscard]] double parameter_bytes(NodeId item) const;

    // What the roots would reach if every container among the stores were emptied. It is built when first
    // used.
    const Forest& without_containers();

private:
    void add_container(NodeId node, const GraphContainer& container);
    void add_full_containers(const Weights::ContentsByPath& at_attaching);
    void add_optimizer(NodeId optimizer, NodeId state, NodeId groups);
    [[nodiscard]] Slot place(NodeId node) const;

    const Ownership& owners_;
    const Graph& graph_;
    std::unordered_map<NodeId, Store> stores_;         // Gradients go by their optimizer's node.
    std::unordered_map<NodeId, NodeId> optimizers_;    // By parameter.
    std::unordered_map<NodeId, NodeId> state_owners_;  // The parameter of each entry of a state.
    std::vector<Slot> slots_;
    std::optional<Forest> without_containers_;
};

}  // namespace stepleak::analyzer

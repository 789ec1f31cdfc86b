// One object graph of a process, as plain data. Every id in a loaded Graph is in range.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "records/process.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::analyzer {

using format::graph::Edge;
using format::graph::Kind;
using format::graph::Limit;
using format::graph::NodeFlag;

using NodeId = std::uint32_t;  // Counts from 1, and 0 means none.
using NameId = std::uint32_t;
using TypeId = std::uint32_t;

struct Arc {
    NodeId target = 0;
    std::uint32_t label = 0;

    [[nodiscard]] Edge kind() const { return format::graph::kind_of(label); }
    [[nodiscard]] std::uint32_t value() const { return format::graph::value_of(label); }

    // One of any number in a container, as opposed to a field.
    [[nodiscard]] bool is_element() const {
        return (kind() == Edge::item && value() == 0) || kind() == Edge::key;
    }

    // A pointer may be stale or borrowed. Every other arc owns its target.
    [[nodiscard]] bool is_certain() const { return kind() != Edge::pointer; }

    // A pointer that is most likely stale. See mark_stray_pointers.
    static constexpr std::uint32_t stray = format::graph::label(Edge::pointer, 1);
    [[nodiscard]] bool is_stray() const { return label == stray; }
};

struct Node {
    TypeId type = 0;
    std::uint8_t flags = 0;
    bool is_origin_doubtful = false;  // The library points to it as the newest of its site, and to no other.
    bool is_users_code = false;       // A function or frame, from one of the user's files.
    NameId name = 0;
    NameId origin = 0;  // A root's file, or the library whose static data points to this node.
    SiteId site = 0;
    std::uint32_t birth = 0;  // The sequence number of the first snapshot after its allocation.
    std::uint32_t weight = 1;
    std::uint32_t first_arc = 0;
    std::uint64_t size = 0;

    [[nodiscard]] bool has(NodeFlag flag) const { return (flags & flag) != 0; }
    [[nodiscard]] double bytes() const { return static_cast<double>(size) * weight; }
};

struct GraphType {
    Kind kind{};
    NameId module = 0;
    NameId name = 0;
    std::uint64_t live_count = 0;  // Of all instances, written or not.
    std::uint64_t live_bytes = 0;
};

struct GraphTensor {
    std::uint32_t dtype = 0;  // PyTorch's own numbers.
    std::uint32_t device_type = 0;
    std::int64_t device_index = -1;
    std::uint64_t storage_bytes = 0;
    NameId placement = 0;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> mesh;
};

struct GraphContainer {
    std::uint64_t length = 0;
    std::uint64_t filled = 0;  // Its length, less the slots of a list that still have their placeholder.
    Limit limit = Limit::none;
    std::uint64_t capacity = 0;
};

// Python's cycle collector. It counts as disabled in a graph that does not describe it.
struct Collector {
    bool is_enabled = false;
    std::array<std::uint32_t, 3> thresholds{};
    std::uint64_t objects = 0;  // The collectable ones, written or not.
};

struct Graph {
    std::uint32_t sequence = 0;
    std::uint32_t loop_start = 0;  // What has a later birth was made in the job's loop.
    bool truncated = false;
    bool searched = false;
    std::vector<GraphType> types;
    std::vector<Node> nodes = std::vector<Node>(1);
    std::vector<Arc> arcs;
    std::vector<std::string> names = std::vector<std::string>(1);
    std::unordered_map<NodeId, GraphTensor> tensors;
    std::unordered_map<NodeId, GraphContainer> containers;
    Collector collector;
    std::vector<std::uint64_t>
        earlier_bytes;  // By node: those without a site. Empty unless it was attached to.

    // These need the user's source, which not every graph had.
    bool knows_users_code = false;
    std::unordered_set<std::string> users_attributes;
    std::map<std::pair<NodeId, NodeId>, NameId> named_keys;  // By dict and item.

    [[nodiscard]] NodeId end() const { return nodes.size(); }
    [[nodiscard]] Kind kind(NodeId node) const { return types[nodes[node].type].kind; }
    [[nodiscard]] bool is_block(NodeId node) const { return kind(node) == Kind::block; }

    [[nodiscard]] std::span<const Arc> arcs_of(NodeId node) const {
        const std::size_t last = node + 1 < nodes.size() ? nodes[node + 1].first_arc : arcs.size();
        return std::span(arcs).subspan(nodes[node].first_arc, last - nodes[node].first_arc);
    }

    // Empty unless it is an attribute.
    [[nodiscard]] std::string_view name_of(const Arc& arc) const {
        return arc.kind() == Edge::attribute ? std::string_view(names[arc.value()]) : std::string_view{};
    }

    // "torch.nn.modules.linear.Linear" and "Linear". Both are empty for a block of no known class.
    [[nodiscard]] std::string type_name(TypeId type) const;
    [[nodiscard]] std::string short_type_name(TypeId type) const;

    // For a type written in C, whose name includes its module.
    [[nodiscard]] bool has_type(NodeId node, std::string_view name) const {
        return names[types[nodes[node].type].name] == name;
    }

    [[nodiscard]] bool is_lru_cache(NodeId node) const {
        return has_type(node, "functools._lru_cache_wrapper");
    }

    // A container or a scalar of Python's own, which says little about what is kept.
    [[nodiscard]] bool is_plain(TypeId type) const;

    // These give 0 if there is no such arc.
    [[nodiscard]] NodeId follow(NodeId node, Edge kind) const;
    [[nodiscard]] NodeId attribute(NodeId node, std::string_view name) const;
};

// These throw MalformedRecord.
Graph load_graph(const Process& process, const StoredGraph& stored);
Graph decode_graph(std::span<const std::uint8_t> stream);

}  // namespace stepleak::analyzer

// The tables of one walk. They live in the shim's own mappings, and all go when the walk ends.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/containers.hpp"
#include "cpython/collector.hpp"
#include "cpython/objects.hpp"
#include "ledger/ledger.hpp"
#include "objects/memory.hpp"
#include "objects/types.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::shim::graph {

using format::graph::Edge;
using format::graph::kind_of;
using format::graph::label;
using format::graph::Limit;
using format::graph::NodeFlag;
using format::graph::value_of;

using NodeId = std::uint32_t;   // Counts from 1.
using BlockId = std::uint32_t;  // Counts from 1.

struct Node {
    Address address;
    TypeId type;
    std::int32_t unaccounted;  // An object's reference count, less the references seen so far.
    BlockId block;
    std::uint8_t flags;  // Of NodeFlag.
    std::uint8_t hops;   // How many blocks without a site may be followed from here in a row.
    bool tracked : 1;    // By the collector, so its tp_traverse is safe to call.
    bool verified : 1;   // Known to be a live object, so its fields may be read directly.
    bool is_collectable : 1;
    bool is_namespace : 1;
    bool is_root_namespace : 1;
    bool is_buffer : 1;  // Its owner's references say all that is in it.
    bool is_behind_tensor : 1;
};

struct Arc {
    NodeId target;
    std::uint32_t label;
};

// Each node's arcs, added for one node after the other.
class Arcs {
public:
    [[nodiscard]] bool start() { return ends_.resize(1); }
    [[nodiscard]] bool add(Arc arc) {
        return arcs_.size() < format::graph::max_edges / 2 && arcs_.push_back(arc);
    }
    [[nodiscard]] bool end_node() { return ends_.push_back(arcs_.size()); }

    // The node whose arcs are being added, and those so far.
    [[nodiscard]] NodeId open_node() const { return ends_.size(); }
    [[nodiscard]] std::span<Arc> open_arcs() const { return {arcs_.data() + ends_.back(), arcs_.end()}; }

    [[nodiscard]] std::span<Arc> of(NodeId node) const {
        if (node == 0 || node >= ends_.size()) return {};
        return {arcs_.data() + ends_[node - 1], arcs_.data() + ends_[node]};
    }

private:
    LargeVector<Arc> arcs_;
    Scoped<Vector<std::uint32_t>> ends_;
};

struct Block {
    LiveBlock live;
    NodeId node;
};

// Fields that only a few nodes need.
struct Extra {
    NameId name;
    NameId file;
    NameId pointer_source;  // The library in whose static data the search found a pointer.
    std::uint32_t size;     // Of the memory to scan, in a root or in a block without a site.
};

struct Dimensions {
    std::uint32_t count;
    std::array<std::int64_t, format::graph::max_dimensions> sizes;

    void append(std::int64_t size) {
        if (count < sizes.size()) sizes[count++] = size;
    }
};

struct Tensor {
    NodeId node;
    std::uint16_t dtype;
    std::uint8_t device_type;
    std::int8_t device_index;
    std::uint64_t storage_bytes;
    NameId placement;
    Dimensions shape;
    Dimensions mesh;
};

struct Container {
    std::int64_t length;
    std::int64_t filled;
    std::int64_t capacity;
    Limit limit;
};

// An item of a dict, under a key that is a name in the user's code.
struct NamedKey {
    NodeId dict;
    NodeId item;
    NameId name;
};

// The memory without a site: see earlier.cpp.
struct Earlier {
    Scoped<Vector<std::uint64_t>> bytes;  // By node, as are the parents.
    Scoped<Vector<NodeId>> parents;
    Scoped<Vector<NodeId>> order;  // Of the nodes that a root reaches, parents first.
};

// Only so much of a block is in the index. A pointer further inside makes no edge.
inline constexpr std::size_t max_indexed_size = 1024;

enum class Extent : std::uint8_t {
    whole,     // All that the collector tracks, and all that this refers to.
    overview,  // For a heap that is too large for that: what roots reach, with few items of a large
               // container.
    sketch,    // The ways from the user's code to arrays.
};

struct Walk {
    explicit Walk(Extent of_extent) : extent(of_extent) {}

    [[nodiscard]] bool start();

    // Zero once the walk is full. Adding moves the nodes.
    NodeId add_node(Address address, TypeId type);

    // `object` must be alive. Zero once the walk is full.
    NodeId add_object(Address object);

    // Adds an arc from the open node to a live object, which it owns a reference to unless `borrowed`.
    void add_reference(Address object, std::uint32_t arc_label, bool borrowed = false);

    // Checks a word that ought to be a live object, but that was read from memory which may be stale.
    bool looks_like_object(Address word);

    // Zero if there is none.
    NodeId object_at(Address object);
    NodeId node_around(Address address);
    [[nodiscard]] Address object_of(NodeId node) const {
        return nodes[node].verified ? nodes[node].address : 0;
    }
    [[nodiscard]] NodeId attribute(NodeId node, std::string_view name) const;

    [[nodiscard]] bool is_weighed() const { return is_attached && !is_sketch(); }
    [[nodiscard]] bool is_sketch() const { return extent == Extent::sketch; }
    void add_earlier(NodeId node, std::uint64_t bytes);

    // Notes that a table is full, if `added` is false.
    bool check(bool added) {
        truncated |= !added;
        if (--additions_until_look == 0) [[unlikely]]
            look_at_headroom();
        return added && !is_short_of_memory;
    }

    // Other ranks walk at the same step and from the same memory, so one look at the start is not enough.
    void look_at_headroom();

    void set_extra(NodeId node, const Extra& extra) { check(extras.set(node, extra)); }
    [[nodiscard]] Extra extra(NodeId node) const {
        const Extra* found = extras.find(node);
        return found != nullptr ? *found : Extra{};
    }

    [[nodiscard]] Type& type(NodeId node) const { return types[nodes[node].type]; }

    // Marks an entry of the index as a block's. All other entries are nodes. With no block, it stands for an
    // object that was counted and needs no node.
    static constexpr std::uint32_t block_entry = 1U << 31;

    Memory memory;
    Names names;
    Types types{names, memory};
    AddressIndex index;
    LargeVector<Block> blocks;  // By address.
    LargeVector<Node> nodes;
    Scoped<Vector<bool>> reached;  // From a root, for each node.
    Scoped<Map<Extra>> extras;
    Scoped<Vector<Tensor>> tensors;
    Scoped<Map<Container>> containers;  // By node.
    Scoped<Vector<NamedKey>> named_keys;
    Collector collector;
    Earlier earlier;
    Arcs references;  // Certain.
    Arcs pointers;    // Found by scanning, so some are stale.
    std::uint32_t additions_until_look = 0;
    bool is_short_of_memory =
        false;  // Going on could make the kernel end the job. Nothing more is added or written.
    bool truncated = false;
    bool searched = false;
    bool is_overdue = false;
    std::uint32_t references_seen = 0;
    std::size_t references_of_node = 0;

    Extent extent;
    std::size_t most_items = SIZE_MAX;  // Of a container that are looked at.
    // Unless the walk is whole, the last root has the nodes between these, and then adds only what matters
    // most.
    std::size_t first_of_root = 0;
    std::size_t end_of_root = 0;
    Nanoseconds deadline = INT64_MAX;  // For following references.
};

// The passes of a walk, in the order in which they run.
void add_tracked_objects(Walk& walk);  // references.cpp: all that the collector tracks, frozen objects too.
void follow_references(
    Walk& walk);                    // references.cpp: gives each node its references, and adds their targets.
void add_sketch_roots(Walk& walk);  // roots.cpp: in place of the next, and of the two before.
void add_all_modules(Walk& walk);   // roots.cpp: for an overview, in place of the first.
void add_roots(Walk& walk);         // roots.cpp
void name_variables(Walk& walk);    // references.cpp: names the entries of namespaces, closures and models.
void name_keys(Walk& walk);         // user_names.cpp: finds the keys of other dicts that are names.
void find_limits(Walk& walk);       // limits.cpp: the lengths and capacities of containers.
void follow_pointers(Walk& walk);   // pointers.cpp: adds the blocks that are no objects, and all pointers.
void weigh_earlier_memory(Walk& walk);  // earlier.cpp

// references.cpp: whether the collector tracks more than this.
bool tracks_more_than(Walk& walk, std::size_t count);

// search.cpp: if memory that no root reaches piles up, looks for pointers to it in the whole process. This
// thread's stack is left out below `stack_in_use`, where the walk itself has left addresses.
void search_memory(Walk& walk, std::uint32_t sequence, Address stack_in_use);

void write_graph(Walk& walk, std::uint32_t sequence);  // writer.cpp

// lost_references.cpp: if the search found objects that nothing points to, starts to follow new ones.
void follow_lost_objects(const Walk& walk);

// user_names.cpp, after name_keys(). Nothing is known of a job whose source cannot be read.
bool knows_users_attributes();
bool is_users_attribute(std::string_view name);
bool is_users_file(std::string_view path);

// tensors.cpp: records what a tensor is, and returns the address of its storage's data. Zero if it has none
// or if its layout is not recognised.
Address describe_tensor(Walk& walk, NodeId node);

// arrays.cpp: the same for an array of another framework. It has a block on each device that it lies on.
using ArrayBlocks = std::array<NodeId, 16>;
ArrayBlocks describe_array(Walk& walk, NodeId node);

}  // namespace stepleak::shim::graph

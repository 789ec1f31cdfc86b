#include "objects/walk.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "base/guards.hpp"
#include "base/system.hpp"
#include "cpython/spares.hpp"
#include "dump/dump.hpp"
#include "objects/graph.hpp"

namespace stepleak::shim::graph {
namespace {

// Immortal and static objects have counts above this, or flags in the upper half of the word.
constexpr Address max_mortal_count = 1U << 29;

// The most that lies between the start of a block and its object: a header and a debug allocator's guard.
constexpr Address max_header_size = 48;

// A rank that pauses stalls all the others. An overview may follow a whole walk that has run out of time.
constexpr Nanoseconds most_time_following(Extent extent) {
    return (extent == Extent::whole ? 4 : 2) * second;
}

void count_instance(Walk& walk, TypeId type_id, Address object) {
    Type& type = walk.types[type_id];
    ++type.live_count;
    type.live_bytes += walk.types.size_of(type, object);
}

// A number or string without a site explains nothing, and a data set has millions: it is only counted. An int
// gets a node if it holds a block's address, as a handle does, or is shared, as a shard's dimension is.
bool count_atom(Walk& walk, Address object, bool borrowed) {
    const TypeId type = walk.types.of_python(type_of(object));
    if (!walk.types[type].is_atom()) return false;
    const bool is_shared = borrowed || field(object, 0) != 1;
    if (walk.types[type].shape == Shape::integer && (is_shared || walk.index.at(natural_number(object)) != 0))
        return false;
    if (is_shared) walk.check(walk.index.fill(object, 1, Walk::block_entry));
    count_instance(walk, type, object);
    if (walk.is_weighed())
        walk.add_earlier(walk.references.open_node(), walk.types.size_of(walk.types[type], object));
    return true;
}

// Code leads to every library.
bool belongs_in_sketch(Walk& walk, Address object) {
    const Type& type = walk.types[walk.types.of_python(type_of(object))];
    if (type.is_array()) return walk.nodes.size() < 2 * walk.end_of_root;
    return walk.nodes.size() < walk.end_of_root && type.kind != Kind::module && type.kind != Kind::type &&
           type.kind != Kind::function && type.shape != Shape::code;
}

// A data set may be one wide container or many narrow ones, and must leave room for the job's other objects.
bool has_room_in_overview(const Walk& walk) {
    const bool has_half_left = 2 * walk.nodes.size() < walk.first_of_root + walk.end_of_root;
    return walk.nodes.size() < walk.end_of_root && walk.references_of_node < (has_half_left ? 16'384U : 64U);
}

void copy_block(const LiveBlock& block, void* context) {
    auto& walk = *static_cast<Walk*>(context);
    if (walk.is_short_of_memory || (walk.is_sketch() && block.contents != Contents::arrays)) return;
    // Half of the nodes are left for objects without a site.
    walk.check(walk.blocks.size() < format::graph::max_nodes / 2 && walk.blocks.push_back({block, 0}));
}

// A tensor may start where its segment does, and a pointer to both means the tensor.
bool comes_first(const Block& left, const Block& right) {
    if (left.live.address != right.live.address) return left.live.address < right.live.address;
    return left.live.contents == Contents::arrays && right.live.contents != Contents::arrays;
}

// The job has dropped these blocks. At a site that also leaks, they could outnumber those of the real holder.
void drop_spares(Walk& walk) {
    Scoped<Vector<Spare>> spares;
    if (!list_python_spares(spares)) return;
    std::ranges::sort(spares, {}, &Spare::block);
    walk.blocks.erase_if([&](const Block& block) {
        return block.live.contents == Contents::objects &&
               std::ranges::binary_search(spares, block.live.address, {}, &Spare::block);
    });
}

// Copies the ledger's blocks, so that objects can be tied to their sites.
void add_blocks(Walk& walk) {
    if (const Locked locked; locked) for_each_block(locked, copy_block, &walk);
    if (!walk.is_sketch()) drop_spares(walk);

    std::sort(walk.blocks.begin() + 1, walk.blocks.end(), comes_first);
    const Block* end = std::unique(
        walk.blocks.begin() + 1, walk.blocks.end(),
        [](const Block& left, const Block& right) { return left.live.address == right.live.address; });
    walk.blocks.truncate(end - walk.blocks.begin());

    for (BlockId id = 1; id < walk.blocks.size(); ++id) {
        const LiveBlock& block = walk.blocks[id].live;
        const std::size_t indexed = std::clamp<std::size_t>(block.size, 1, max_indexed_size);
        if (!walk.check(walk.index.fill(block.address, indexed, Walk::block_entry | id))) return;
    }
}

// False if there is no memory for it.
bool mark_reached(Walk& walk) {
    Scoped<Vector<NodeId>> pending;
    if (!walk.reached.resize(walk.nodes.size())) return false;
    const auto reach = [&](NodeId node) {
        if (!std::exchange(walk.reached[node], true)) walk.check(pending.push_back(node));
    };
    for (NodeId node = 1; node < walk.nodes.size(); ++node) {
        if ((walk.nodes[node].flags & NodeFlag::root) != 0) reach(node);
    }
    while (!pending.empty()) {
        const NodeId node = pending.back();
        pending.pop_back();
        for (const Arc& arc : walk.references.of(node)) reach(arc.target);
        for (const Arc& arc : walk.pointers.of(node)) reach(arc.target);
    }
    return true;
}

void report_lack_of_memory() {
    static constinit bool is_reported = false;
    const Locked locked;
    if (!locked || std::exchange(is_reported, true)) return;
    write_problem(
        locked, format::Severity::note,
        "an object graph was left out because the job was close to its memory limit, so holders may be "
        "missing; give it more memory");
}

bool run_passes(Walk& walk, std::initializer_list<void (*)(Walk&)> passes) {
    for (const auto pass : passes) {
        pass(walk);
        if (walk.is_short_of_memory || (walk.truncated && walk.extent == Extent::whole)) return false;
    }
    return mark_reached(walk);
}

// False if the heap is too large for it.
bool take_whole_graph(std::uint32_t sequence, Address stack_in_use) {
    Walk walk(Extent::whole);
    const bool has_started = walk.start();
    if (has_started && tracks_more_than(walk, format::graph::max_nodes)) return false;
    if (has_started &&
        run_passes(walk, {add_blocks, add_tracked_objects, follow_references, add_roots, name_variables,
                          name_keys, find_limits, follow_pointers, weigh_earlier_memory})) {
        search_memory(walk, sequence, stack_in_use);
        write_graph(walk, sequence);
        follow_lost_objects(walk);
        return true;
    }
    if (walk.is_short_of_memory) report_lack_of_memory();
    return !walk.truncated || walk.is_short_of_memory;
}

}  // namespace

void Walk::look_at_headroom() {
    constexpr std::int64_t reserve = std::int64_t{64} << 20;
    const std::int64_t later_bytes_per_node = is_weighed() ? 56 : 32;  // For the search and the writer.
    constexpr std::int64_t bytes_per_addition =
        4096;  // Far more than it takes, since many ranks may walk at once.
    std::array<char, 3072> buffer{};
    const std::optional limit = find_memory_limit(buffer);
    const std::int64_t spare =
        limit ? limit->headroom - reserve - later_bytes_per_node * std::ssize(nodes) : INT64_MAX;
    is_short_of_memory |= spare < 0;
    additions_until_look = std::clamp<std::int64_t>(spare / bytes_per_addition, 1 << 13, 1 << 20);
}

bool Walk::start() {
    look_at_headroom();
    deadline = monotonic_time() + most_time_following(extent);
    return !is_short_of_memory && memory.open() && types.start() && references.start() && pointers.start() &&
           nodes.resize(1) && blocks.resize(1);
}

NodeId Walk::add_node(Address address, TypeId type) {
    Node node{};
    node.address = address;
    node.type = type;
    return check(!is_short_of_memory && nodes.size() < format::graph::max_nodes && nodes.push_back(node))
               ? nodes.size() - 1
               : 0;
}

NodeId Walk::add_object(Address object) {
    const TypeId type = types.of_python(type_of(object));
    std::uint32_t* entry = index.slot(object);
    if (!check(entry != nullptr && type != Types::plain_block)) return 0;
    const NodeId id = add_node(object, type);
    if (id == 0) return 0;

    Node& node = nodes[id];
    node.verified = true;
    // Only a whole walk reads the collector's lists. A static class has no header.
    if (extent != Extent::whole && type_has(type_of(object), type_flag::collected) &&
        (types[type].shape != Shape::type ||
         (extent == Extent::overview && type_has(object, type_flag::heap))))
        node.tracked = field(object, offset::gc_header) != 0;
    const Address count = field(object, 0);
    node.unaccounted = static_cast<std::int32_t>(std::min(count, max_mortal_count));
    if ((*entry & block_entry) != 0) {
        Block& block = blocks[*entry & ~block_entry];
        if (*entry != block_entry && block.node == 0 && object - block.live.address <= max_header_size) {
            block.node = id;
            node.block = *entry & ~block_entry;
        }
    }
    *entry = id;
    count_instance(*this, type, object);
    return id;
}

void Walk::add_reference(Address object, std::uint32_t arc_label, bool borrowed) {
    if (++references_seen % (1U << 16) == 0) is_overdue |= monotonic_time() > deadline;
    truncated |= is_overdue;
    if (object == 0 || is_short_of_memory || is_overdue) return;
    ++references_of_node;
    const std::uint32_t entry = index.at(object);
    // What has a site is always followed, however large its container.
    if (extent == Extent::overview && entry <= block_entry && !has_room_in_overview(*this) &&
        (entry == 0 || references_of_node > 64))
        return;
    NodeId target = (entry & block_entry) == 0 ? entry : 0;
    if (entry == block_entry || (entry == 0 && count_atom(*this, object, borrowed))) return;
    if (target == 0 && (!is_sketch() || belongs_in_sketch(*this, object))) target = add_object(object);
    if (target == 0) return;
    if (!borrowed) --nodes[target].unaccounted;
    check(references.add({target, arc_label}));
}

bool Walk::looks_like_object(Address word) {
    if (object_at(word) != 0) return true;
    if (static_cast<std::uint32_t>(memory.word(word)) == 0) return false;
    Address type = memory.word(word + offset::type);
    const Address metatype = memory.word(type + offset::type);
    if ((memory.word(metatype + offset::type_flags) & type_flag::is_type) == 0) return false;
    // The type of a type is `type` or a metaclass, and few metaclasses have one of their own.
    for (int level = 0; level < 4; ++level) {
        type = memory.word(type + offset::type);
        if (type == py.type_type) return true;
    }
    return false;
}

NodeId Walk::object_at(Address object) {
    const std::uint32_t entry = index.at(object);
    return entry != 0 && (entry & block_entry) == 0 && nodes[entry].address == object ? entry : 0;
}

NodeId Walk::node_around(Address address) {
    const std::uint32_t entry = index.at(address);
    return (entry & block_entry) != 0 ? blocks[entry & ~block_entry].node : entry;
}

NodeId Walk::attribute(NodeId node, std::string_view name) const {
    NodeId dict = 0;
    for (const Arc& arc : references.of(node)) {
        if (kind_of(arc.label) == Edge::attributes) dict = arc.target;
        if (kind_of(arc.label) == Edge::attribute && names.text(value_of(arc.label)) == name)
            return arc.target;
    }
    for (const Arc& arc : references.of(dict)) {
        if (kind_of(arc.label) == Edge::attribute && names.text(value_of(arc.label)) == name)
            return arc.target;
    }
    return 0;
}

void take_graph(const Inside& /*inside*/, std::uint32_t snapshot_sequence) {
    const Address stack_in_use = address_of(__builtin_frame_address(0));
    // A forked child has its parent's heap, so it keeps this. A heap may shrink, so a whole walk is tried
    // again.
    static constinit std::uint64_t overviews = 0;
    if ((overviews == 0 || std::has_single_bit(overviews - 1)) &&
        take_whole_graph(snapshot_sequence, stack_in_use)) {
        overviews = 0;
        return;
    }
    ++overviews;
    Walk walk(Extent::overview);
    const bool is_done = walk.start() && run_passes(walk, {add_blocks, add_all_modules, follow_references,
                                                           add_roots, name_variables, name_keys, find_limits,
                                                           follow_pointers, weigh_earlier_memory});
    walk.truncated = true;
    if (is_done) write_graph(walk, snapshot_sequence);
    if (walk.is_short_of_memory) report_lack_of_memory();
}

void take_sketch(const Inside& /*inside*/, std::uint32_t snapshot_sequence) {
    Walk walk(Extent::sketch);
    walk.most_items = 2048;
    if (walk.start() && run_passes(walk, {add_blocks, add_sketch_roots, name_variables, follow_pointers}))
        write_graph(walk, snapshot_sequence);
}

}  // namespace stepleak::shim::graph

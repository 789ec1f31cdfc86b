// Ties native memory to its owners by scanning for addresses, which needs no struct layouts: a tensor leads
// to its autograd graph, an array to its data and a bound C++ object to all that it points to.
#include <algorithm>
#include <utility>

#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// Blocks from start-up, or skipped by sampling, have no site and may still be links of a chain. But they were
// never zeroed, so their leftovers would lead all over the heap. They are followed only from a bound object
// to its C++ part, and through tensors and autograd graphs, a few in a row.
constexpr std::uint8_t hops_behind_tensor = 4;
constexpr std::size_t max_blocks_without_site = 10'000;
constexpr std::size_t max_blocks_behind_tensors = 200'000;

// A library makes thousands of some types as it starts, such as function records. A holder is one of few.
constexpr std::uint64_t max_instances_of_holder = 32;

// Python's pools have no gaps, so a pointer further inside a block mostly marks the end of some data.
constexpr Address max_offset_in_python_block = 48;

// Elsewhere an owner keeps the very start of a block, or the first aligned address in it. Words that point
// further inside are mostly plain numbers, or padding that holds most of a stale pointer.
constexpr Address max_alignment = 64;

constexpr Address lowest_address = 16 * small_page;

// Any word may be given. All instances of a type may be lost, so the walk need not have met one.
TypeId type_at(Walk& walk, Address word) {
    if (const TypeId known = walk.types.find_python(word); known != Types::plain_block) return known;
    const NodeId node = word >= lowest_address && word < highest_user_address ? walk.object_at(word) : 0;
    const bool is_type = node != 0 && walk.nodes[node].verified && walk.type(node).shape == Shape::type;
    return is_type ? walk.types.of_python(word) : Types::plain_block;
}

// A block in Python's allocator that no reference led to may still be an object, which C code owns.
bool adopt_as_object(Walk& walk, NodeId id, const LiveBlock& block) {
    constexpr Address max_count = 1U << 24;  // A dead object in a free list has 0 or a pointer here.
    for (std::size_t header = 0; header <= 32 && header + 2 * word_size <= block.size; header += 16) {
        const Address count = walk.memory.word(block.address + header);
        const TypeId type_id = type_at(walk, walk.memory.word(block.address + header + offset::type));
        Type& type = walk.types[type_id];
        if (type_id == Types::plain_block || type.header_size != header || count == 0 || count > max_count)
            continue;
        Node& node = walk.nodes[id];
        node.address += header;
        node.type = type_id;
        node.unaccounted = static_cast<std::int32_t>(count);
        ++type.live_count;
        type.live_bytes += block.size;
        return true;
    }
    return false;
}

bool holds_pointers(Contents contents) {
    return contents == Contents::heap_blocks || contents == Contents::objects;
}

// From 3.15 on, a bytearray's buffer has the form of a bytes object. It stays a plain block.
void add_buffers_of_bytearrays(Walk& walk) {
    for (NodeId id = 1; python_at_least(15) && id < walk.nodes.size(); ++id) {
        const Address object = walk.object_of(id);
        if (object == 0 || walk.type(id).shape != Shape::other || c_name_of(type_of(object)) != "bytearray")
            continue;
        const Address data = field(object, offset::bytearray_data);
        Block* block =
            std::partition_point(walk.blocks.begin() + 1, walk.blocks.end(),
                                 [&](const Block& one) { return one.live.address + one.live.size <= data; });
        if (block == walk.blocks.end() || block->live.address > data || block->node != 0) continue;
        block->node = walk.add_node(block->live.address, Types::plain_block);
        if (block->node == 0) return;
        walk.nodes[block->node].block = block - walk.blocks.begin();
        walk.nodes[block->node].is_buffer = true;
    }
}

void add_block_nodes(Walk& walk) {
    add_buffers_of_bytearrays(walk);
    for (BlockId id = 1; id < walk.blocks.size(); ++id) {
        Block& block = walk.blocks[id];
        if (block.node != 0) continue;
        block.node = walk.add_node(block.live.address, Types::plain_block);
        if (block.node == 0) return;
        walk.nodes[block.node].block = id;
        if (!holds_pointers(block.live.contents) || block.live.size < word_size) continue;
        if (block.live.contents == Contents::objects && adopt_as_object(walk, block.node, block.live))
            continue;
        walk.nodes[block.node].type = walk.types.of_block(walk.memory.word(block.live.address));
    }
}

class Scanner {
public:
    explicit Scanner(Walk& walk) : walk_(walk) {}

    void add_pointers(NodeId id) {
        source_id_ = id;
        source_ = walk_.nodes[id];
        const Type type = walk_.types[source_.type];
        hops_ = 0;
        if (walk_.is_sketch()) {
            if (source_.verified) add_data(type);
        } else if (type.kind >= Kind::running_frame) {
            scan(source_.address, walk_.extra(id).size);
        } else if (source_.verified) {
            scan_object(type);
        } else if (!source_.is_buffer && !type.is_atom()) {
            scan_block(type);
        }
    }

private:
    void scan_object(const Type& type) {
        const Address object = source_.address;
        switch (type.shape) {
            case Shape::integer:
                return follow(natural_number(object));
            case Shape::list:
                return add_buffer(field(object, offset::list_items));
            case Shape::dict:
                add_buffer(field(object, offset::dict_keys));
                add_buffer(field(object, offset::dict_values));
                if (type.built_in) return;
                break;
            case Shape::code:
            case Shape::type:
                if (source_.block == 0) return;
                break;
            case Shape::set:
                break;
            case Shape::other:
                if (type.kind == Kind::tensor) {
                    enter_tensor();
                } else if (type.from_library && type.live_count <= max_instances_of_holder) {
                    hops_ = 1;
                }
                break;
            default:
                return;
        }
        add_data(type);
        if (type.header_size > -offset::gc_header) add_values(object);
        for (std::size_t place = offset::size; place + word_size <= type.basic_size; place += word_size) {
            follow(walk_.memory.word_of(object, place));
        }
    }

    void add_data(const Type& type) {
        if (type.kind == Kind::tensor) add_storage(describe_tensor(walk_, source_id_));
        if (type.array_kind == ArrayKind::none) return;
        for (const NodeId block : describe_array(walk_, source_id_)) {
            if (block != 0) add(block, Edge::storage);
        }
    }

    void enter_tensor() {
        hops_ = hops_behind_tensor;
        source_.is_behind_tensor = true;
    }

    // Up to 3.12 an instance's attributes are in a block of their own.
    void add_values(Address object) {
        if (python_at_least(13)) return;
        add_buffer(field(object, python_at_least(12) ? offset::managed_dict : offset::managed_dict - 8));
    }

    void scan_block(const Type& type) {
        hops_ = source_.hops;
        if (has_handles_) add_block_of_handle();
        if (type.shape >= Shape::autograd || type.is_tensor_impl) enter_tensor();
        if (source_.block == 0) return scan(source_.address, walk_.extra(source_id_).size);
        const LiveBlock& block = walk_.blocks[source_.block].live;
        if (!holds_pointers(block.contents)) return;
        scan(source_.address, block.address + block.size - source_.address);
    }

    // Stops after a whole page without a pointer: the rest is taken for data.
    void scan(Address start, std::size_t size) {
        const std::size_t owning_size = walk_.types[source_.type].owning_size;
        const bool is_gradient_function = walk_.types[source_.type].shape == Shape::backward;
        has_passed_edges_ = false;
        constexpr std::size_t page_words = small_page / word_size;
        std::array<Address, page_words> words;
        for (std::size_t left = size / word_size; left > 0;) {
            const auto page = walk_.memory.words_at(start);
            const std::size_t count = std::min(left, page.size());
            if (count == 0) return;
            std::copy_n(page.begin(), count, words.begin());  // Following a word reads other pages.
            const std::size_t found_before = walk_.pointers.open_arcs().size();
            for (std::size_t i = 0; i < count; ++i) {
                const bool may_own_block =
                    owning_size == 0 || start + i * word_size < source_.address + owning_size;
                if (may_own_block || walk_.object_at(words[i] & ~Address{1}) != 0) {
                    follow(words[i], is_gradient_function && !starts_own_vector(start + i * word_size));
                }
            }
            if (count == page_words && walk_.pointers.open_arcs().size() == found_before) return;
            start += count * word_size;
            left -= count;
        }
    }

    // A std::vector is its start, its end and the end of its capacity. A gradient function's first one lists
    // its edges. What looks like a later one may be padding, copied from a stack that once held a vector of
    // edges.
    bool starts_own_vector(Address place) {
        const Address start = walk_.memory.word(place);
        const Address end = walk_.memory.word(place + word_size);
        const Address capacity = walk_.memory.word(place + 2 * word_size);
        if (start < lowest_address || start >= end || end > capacity || capacity - start >= Address{1} << 24)
            return false;
        if (!std::exchange(has_passed_edges_, true)) return true;
        const NodeId items = walk_.node_around(start);
        const BlockId block = items != 0 ? walk_.nodes[items].block : 0;
        return block != 0 && walk_.blocks[block].live.size == capacity - start && !lists_edges(start, end);
    }

    bool lists_edges(Address start, Address end) {
        constexpr std::size_t first_few = 12 * word_size;
        for (Address place = start; place < std::min(end, start + first_few); place += word_size) {
            const NodeId target = walk_.node_around(walk_.memory.word(place));
            if (target != 0 && walk_.type(target).shape == Shape::backward) return true;
        }
        return false;
    }

    // A gradient function owns only what its vectors hold, and the C++ objects that it points to.
    void follow(Address word, bool must_have_class = false) {
        if (word < lowest_address || word >= highest_user_address) return;
        NodeId target = walk_.node_around(word);
        if (target == 0 && hops_ > 0) target = add_block_without_site(word);
        if (must_have_class && target != 0 && walk_.nodes[target].type == Types::plain_block) return;
        if (target != 0 && target != source_id_ && may_own(walk_.nodes[target], word))
            add(target, Edge::pointer);
    }

    static bool may_own_native(const Type& type) {
        return type.shape == Shape::other || type.shape == Shape::integer;
    }

    [[nodiscard]] bool may_own(const Node& target, Address word) const {
        if (walk_.types[target.type].kind != Kind::block) {
            // Where references account for an object's count, any other pointer to it is borrowed or stale.
            // An object that the collector knows has reported all the tracked objects that it owns.
            return target.unaccounted > 0 && (word & ~Address{1}) == target.address &&
                   !(source_.tracked && target.tracked);
        }
        if ((source_.flags & NodeFlag::root) != 0) return false;
        // A gradient function is owned by a tensor's link or by an array of edges, never by another class.
        const Type& source = walk_.types[source_.type];
        const bool is_other_class = source.kind == Kind::block && source_.type != Types::plain_block &&
                                    source.shape != Shape::autograd;
        if (is_other_class && walk_.types[target.type].shape == Shape::backward) return false;
        if (target.block == 0) return source_.is_behind_tensor || hops_ > 0;
        const LiveBlock& block = walk_.blocks[target.block].live;
        // Python's containers, classes and code own nothing outside its allocator.
        if (source_.verified && block.contents != Contents::objects && !may_own_native(source)) return false;
        const Address inside = word - block.address;
        if (inside == 0) return true;
        if (block.contents == Contents::objects) return inside < max_offset_in_python_block;
        if (walk_.types[target.type].has_c_base) return inside <= max_alignment;
        return target.type == Types::plain_block && word % max_alignment == 0 && inside <= max_alignment &&
               inside < block.size;
    }

    NodeId add_block_without_site(Address address) {
        std::size_t& left = source_.is_behind_tensor ? left_behind_tensors_ : left_elsewhere_;
        if (left == 0 || walk_.index.at(address) != 0) return 0;
        const std::size_t size = walk_.memory.size_in_malloc(address);
        if (size == 0) return 0;
        const NodeId node = walk_.add_node(address, walk_.types.of_block(walk_.memory.word(address)));
        // Only the start is indexed, so a block that was taken for one wrongly hides no other.
        if (node == 0 || !walk_.check(walk_.index.fill(address, 1, node))) return 0;
        walk_.nodes[node].hops = hops_ - 1;
        walk_.set_extra(node, {0, 0, 0, static_cast<std::uint32_t>(size)});
        walk_.nodes[node].is_behind_tensor = source_.is_behind_tensor;
        --left;
        return node;
    }

    void add_buffer(Address address) {
        const NodeId buffer = address != 0 ? walk_.node_around(address) : 0;
        if (buffer == 0 || walk_.nodes[buffer].verified || walk_.nodes[buffer].block == 0) return;
        walk_.nodes[buffer].is_buffer = true;
        walk_.nodes[buffer].type = Types::plain_block;
        add(buffer, Edge::storage);
    }

    // A handle may be a block itself, and then owns the one that goes by it.
    void add_block_of_handle() {
        const Address address = address_for_handle(source_.address);
        const NodeId block = source_.address < highest_user_address ? walk_.node_around(address) : 0;
        if (block != 0 && walk_.nodes[block].address == address) add(block, Edge::storage);
    }

    void add_storage(Address data) {
        const NodeId block = data != 0 ? walk_.node_around(data) : 0;
        if (block != 0) add(block, Edge::storage);
    }

    void add(NodeId target, Edge kind) {
        const auto arcs = walk_.pointers.open_arcs();
        if (arcs.empty() || arcs.back().target != target)
            walk_.check(walk_.pointers.add({target, label(kind)}));
    }

    Walk& walk_;
    bool has_handles_ = walk_.blocks.back().live.address >= highest_user_address;
    NodeId source_id_ = 0;
    Node source_{};
    std::uint8_t hops_ = 0;
    bool has_passed_edges_ = false;
    std::size_t left_behind_tensors_ = max_blocks_behind_tensors;
    std::size_t left_elsewhere_ = max_blocks_without_site;
};

}  // namespace

void follow_pointers(Walk& walk) {
    add_block_nodes(walk);
    Scanner scanner(walk);
    while (walk.pointers.open_node() < walk.nodes.size()) {
        scanner.add_pointers(walk.pointers.open_node());
        if (!walk.check(walk.pointers.end_node())) return;
    }
}

}  // namespace stepleak::shim::graph

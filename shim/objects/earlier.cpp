// Weighs the memory that has no site, which in a process that was attached to is all that it had before.
//
// A Python object's size is known, and so is that of an array's data. Of other native memory, only the blocks
// that the walk has followed count.
#include <algorithm>

#include "objects/graph.hpp"
#include "objects/walk.hpp"
#include "stepleak/dtypes.hpp"

namespace stepleak::shim::graph {
namespace {

// What an entry takes in the table of a dict or a set that is as full as usual.
constexpr std::uint64_t bytes_per_entry = 40;

// In a NumPy array.
constexpr std::size_t numpy_data = 16;
constexpr std::size_t numpy_dimension_count = 24;
constexpr std::size_t numpy_sizes = 32;
constexpr std::size_t numpy_strides = 40;
constexpr std::size_t numpy_flags = 64;
constexpr Address numpy_owns_data = 4;

// No block is as large. It is the sign of a layout that was read wrongly.
constexpr std::uint64_t most_bytes = std::uint64_t{1} << 42;

class Scale {
public:
    explicit Scale(Walk& walk) : walk_(walk) {}

    void weigh(NodeId id) {
        const Node& node = walk_.nodes[id];
        const Type& type = walk_.type(id);
        if (node.verified) {
            if (node.block == 0) walk_.add_earlier(id, walk_.types.size_of(type, node.address));
            if (type.kind == Kind::tensor) add(id, storage_of(walk_.memory, node.address));
            if (!has_traced_data(id)) weigh_buffer(id, type);
        } else if (type.kind == Kind::block) {
            if (node.block == 0) add(id, {node.address, node.address + walk_.extra(id).size});
            if (walk_.names.text(type.name) == "N3c1011StorageImplE")
                add(id, data_of_storage(walk_.memory, node.address));
        }
    }

    // The views of other libraries' arrays are not told apart.
    void weigh_array(const Tensor& array) {
        const auto* dtype =
            std::ranges::find(format::graph::dtypes, array.dtype, &format::graph::Dtype::number);
        if (walk_.type(array.node).kind == Kind::tensor || has_traced_data(array.node) ||
            dtype == format::graph::dtypes.end())
            return;
        std::uint64_t bytes = dtype->size;
        for (const std::int64_t size : std::span(array.shape.sizes).first(array.shape.count)) bytes *= size;
        if (bytes < most_bytes) walk_.add_earlier(array.node, bytes);
    }

private:
    [[nodiscard]] bool has_traced_data(NodeId id) const {
        return std::ranges::any_of(walk_.pointers.of(id),
                                   [](const Arc& arc) { return kind_of(arc.label) == Edge::storage; });
    }

    // Once, however many objects share it.
    void add(NodeId id, AddressRange data) {
        if (data.start == 0 || data.start >= highest_user_address || data.end - data.start >= most_bytes)
            return;
        const NodeId known = walk_.node_around(data.start);
        if ((known == 0 || walk_.nodes[known].block == 0) && seen_.find(data.start) == nullptr &&
            walk_.check(seen_.set(data.start, true)))
            walk_.add_earlier(id, data.end - data.start);
    }

    void weigh_buffer(NodeId id, const Type& type) {
        const Address object = walk_.nodes[id].address;
        const auto word = [&](std::size_t place) { return walk_.memory.word_of(object, place); };
        const std::string_view name = c_name_of(type.address);
        if (type.shape == Shape::list || name == "collections.deque") {
            walk_.add_earlier(id, word(offset::size) * word_size);
        } else if (type.shape == Shape::dict || type.shape == Shape::set) {
            const Address entries = word(type.shape == Shape::dict ? offset::size : offset::set_used);
            if (entries < most_bytes) walk_.add_earlier(id, entries * bytes_per_entry);
        } else if (name == "bytearray") {
            add(id, {word(offset::bytearray_data), word(offset::bytearray_data) + word(offset::size)});
        } else if (name == "numpy.ndarray" && (word(numpy_flags) & numpy_owns_data) != 0) {
            const std::size_t count = static_cast<std::uint8_t>(word(numpy_dimension_count));
            Address bytes = 0;
            for (std::size_t place = 0; place < count * word_size; place += word_size)
                bytes = std::max(bytes, walk_.memory.word(word(numpy_sizes) + place) *
                                            walk_.memory.word(word(numpy_strides) + place));
            add(id, {word(numpy_data), word(numpy_data) + bytes});
        }
    }

    Walk& walk_;
    Scoped<Map<bool>> seen_;
};

// Breadth first from the roots, so that a node's parent is its nearest holder.
void find_parents(Walk& walk) {
    Earlier& earlier = walk.earlier;
    for (NodeId id = 1; id < walk.nodes.size(); ++id) {
        if ((walk.nodes[id].flags & NodeFlag::root) != 0) walk.check(earlier.order.push_back(id));
    }
    for (std::size_t next = 0; next < earlier.order.size(); ++next) {
        const NodeId id = earlier.order[next];
        for (const std::span<Arc> arcs : {walk.references.of(id), walk.pointers.of(id)}) {
            for (const Arc& arc : arcs) {
                if (earlier.parents[arc.target] != 0 || (walk.nodes[arc.target].flags & NodeFlag::root) != 0)
                    continue;
                earlier.parents[arc.target] = id;
                walk.check(earlier.order.push_back(arc.target));
            }
        }
    }
}

}  // namespace

void Walk::add_earlier(NodeId node, std::uint64_t bytes) {
    if (is_weighed() && (node < earlier.bytes.size() || check(earlier.bytes.resize(nodes.size() + 1))))
        earlier.bytes[node] += bytes;
}

void weigh_earlier_memory(Walk& walk) {
    if (!walk.is_weighed()) return;
    if (!walk.earlier.bytes.resize(walk.nodes.size() + 1) ||
        !walk.earlier.parents.resize(walk.nodes.size())) {
        walk.is_short_of_memory = true;
        return;
    }
    Scale scale(walk);
    for (NodeId id = 1; id < walk.nodes.size(); ++id) scale.weigh(id);
    for (const Tensor& array : walk.tensors) scale.weigh_array(array);
    find_parents(walk);
}

}  // namespace stepleak::shim::graph

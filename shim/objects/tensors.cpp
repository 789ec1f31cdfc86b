// Reads a tensor's metadata in place. PyTorch's getters can run a subclass's Python code, wait for a
// collective or allocate, so none is called. No offset is taken on trust: the TensorImpl must point back to
// its Python object, and its sizes must multiply to its element count.
#include <string_view>

#include "base/fixed_text.hpp"
#include "objects/graph.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// In c10::TensorImpl. The dimension count follows the pointer to the Python object.
constexpr std::size_t impl_object_first = 32;
constexpr std::size_t impl_object_last = 80;

// From the dimension count on.
constexpr std::size_t sizes_at = 8;
constexpr std::size_t max_inline_sizes = 5;
constexpr std::size_t element_count_at = 96;
constexpr std::size_t dtype_and_device_at = 104;

// In c10::StorageImpl, from its data pointer on.
constexpr std::size_t storage_size = 32;

// In a pybind11 instance.
constexpr std::size_t bound_value = 16;

// A TensorImpl's storage or a StorageImpl's data. Two counts come before it, which in PyTorch 2.1 take a word
// each.
Address first_field_of(Memory& memory, Address counted) {
    const Address word = memory.word(counted + 16);
    return counted + (word != 0 && word < small_page ? 24 : 16);
}

bool read_sizes(Memory& memory, Address count_at, Tensor& tensor) {
    const Address count = memory.word(count_at);
    if (count > format::graph::max_dimensions) return false;
    const Address sizes = count <= max_inline_sizes ? count_at + sizes_at : memory.word(count_at + sizes_at);
    Address elements = 1;
    for (std::size_t i = 0; i < count; ++i) {
        const Address size = memory.word(sizes + i * word_size);
        if (static_cast<std::int64_t>(size) < 0) return false;  // Symbolic.
        tensor.shape.append(static_cast<std::int64_t>(size));
        elements *= size;
    }
    const Address packed = memory.word(count_at + dtype_and_device_at);
    tensor.dtype = static_cast<std::uint16_t>(packed);
    // The device is an optional, whose flag follows its two bytes. In PyTorch 2.1 it comes first.
    const Address device = packed >> (static_cast<std::uint8_t>(packed >> 32) == 1 ? 16 : 24);
    tensor.device_type = static_cast<std::uint8_t>(device);
    tensor.device_index = static_cast<std::int8_t>(device >> 8);
    return elements == memory.word(count_at + element_count_at);
}

// Returns the TensorImpl, or zero.
Address read_tensor(Memory& memory, Address object, Tensor& tensor) {
    // Older versions keep a flag before the pointer.
    for (const std::ptrdiff_t place : {16, 24}) {
        const Address impl = memory.word(object + place);
        for (std::size_t slot = impl_object_first; impl >= small_page && slot <= impl_object_last;
             slot += word_size) {
            if ((memory.word(impl + slot) & ~Address{1}) != object) continue;
            return read_sizes(memory, impl + slot + word_size, tensor) ? impl : 0;
        }
    }
    return 0;
}

AddressRange read_storage(Memory& memory, Address impl) {
    return data_of_storage(memory, memory.word(first_field_of(memory, impl)));
}

// An int, or a tuple of them for a flattened dimension.
std::int64_t mesh_size(Address size) {
    if (!is_a(size, type_flag::is_tuple)) return natural_number(size);
    std::uint64_t product = 1;
    for (const Address part : tuple_items(size)) product *= natural_number(part);
    return static_cast<std::int64_t>(product);
}

// A DeviceMesh has a tensor of ranks, or later a layout with a shape, or later still a layout with axes.
Dimensions mesh_shape(Walk& walk, NodeId mesh) {
    Tensor ranks{};
    if (const NodeId node = walk.attribute(mesh, "mesh"))
        read_tensor(walk.memory, walk.object_of(node), ranks);
    if (ranks.shape.count != 0) return ranks.shape;

    Dimensions shape{};
    const NodeId layout = walk.attribute(mesh, "_layout");
    for (const Address size : tuple_items(walk.object_of(walk.attribute(layout, "shape")))) {
        shape.append(mesh_size(size));
    }
    for (const Arc& axis : walk.references.of(walk.attribute(layout, "axes"))) {
        shape.append(mesh_size(walk.object_of(walk.attribute(axis.target, "shape"))));
    }
    return shape;
}

// Negative if it is not known. Later versions implement Shard in C++, with the dimension as its first field.
std::int64_t shard_dimension(Walk& walk, NodeId placement) {
    if (const NodeId node = walk.attribute(placement, "dim")) return natural_number(walk.object_of(node));
    const Address value = walk.memory.word(walk.nodes[placement].address + bound_value);
    const std::string_view name =
        walk.names.text(walk.types[walk.types.of_block(walk.memory.word(value))].name);
    return name.ends_with("ShardE") ? static_cast<std::int64_t>(walk.memory.word(value + word_size)) : -1;
}

// "Shard(0), Replicate"
NameId describe_placements(Walk& walk, NodeId placements) {
    Text<256> text;
    for (const Arc& placement : walk.references.of(placements)) {
        text << (text.view().empty() ? "" : ", ") << walk.names.text(walk.type(placement.target).name);
        const std::int64_t dimension = shard_dimension(walk, placement.target);
        if (dimension >= 0) text << '(' << dimension << ')';
    }
    return text.view().empty() ? 0 : walk.names.add_text(text.view());
}

}  // namespace

AddressRange data_of_storage(Memory& memory, Address storage_impl) {
    const Address fields = first_field_of(memory, storage_impl);
    const Address data = memory.word(fields);
    return {data, data != 0 ? data + memory.word(fields + storage_size) : 0};
}

AddressRange storage_of(Memory& memory, Address tensor) {
    Tensor unused{};
    const Address impl = read_tensor(memory, tensor, unused);
    return impl != 0 ? read_storage(memory, impl) : AddressRange{};
}

Address describe_tensor(Walk& walk, NodeId node) {
    Tensor tensor{};
    tensor.node = node;
    const Address impl = read_tensor(walk.memory, walk.nodes[node].address, tensor);
    if (impl == 0) return 0;

    const AddressRange data = read_storage(walk.memory, impl);
    tensor.storage_bytes = data.end - data.start;
    if (const NodeId spec = walk.attribute(node, "_spec")) {
        tensor.placement = describe_placements(walk, walk.attribute(spec, "placements"));
        tensor.mesh = mesh_shape(walk, walk.attribute(spec, "mesh"));
    }
    walk.check(walk.tensors.push_back(tensor));
    return data.start;
}

}  // namespace stepleak::shim::graph

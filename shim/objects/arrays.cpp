// Reads the arrays of JAX, CuPy and TensorFlow in place. Their layouts change, so no offset is taken on
// trust: a part is found by its type, and a shape by the element count beside it.
#include <algorithm>
#include <array>
#include <string_view>

#include "base/fixed_text.hpp"
#include "ledger/host.hpp"
#include "objects/walk.hpp"
#include "stepleak/dtypes.hpp"

namespace stepleak::shim::graph {
namespace {

using format::graph::Dtype;

// Of c10::DeviceType.
constexpr std::uint8_t on_cpu = 0;
constexpr std::uint8_t on_cuda = 1;

// How much of a C++ object is searched for a part.
constexpr std::size_t native_reach = 512;

const Dtype* dtype_named(std::string_view name) {
    const auto* found = std::ranges::find_if(format::graph::dtypes, [&](const Dtype& one) {
        return std::ranges::equal(one.name, name, {}, {}, lower_case);
    });
    return found != format::graph::dtypes.end() ? found : nullptr;
}

// NumPy's are classes such as `numpy.dtypes.Float32DType`, and other libraries' `numpy.dtype[bfloat16]`.
const Dtype* numpy_dtype(Address dtype) {
    std::string_view name = dtype != 0 ? last_piece(last_piece(c_name_of(type_of(dtype)), "."), "[") : "";
    if (!name.ends_with("DType") && !name.ends_with(']')) return nullptr;
    name.remove_suffix(name.ends_with(']') ? 1 : 5);
    return dtype_named(name);
}

std::uint64_t product_of(const Dimensions& shape) {
    std::uint64_t product = 1;
    for (const std::int64_t size : std::span(shape.sizes).first(shape.count)) product *= size;
    return product;
}

class ArrayReader {
public:
    ArrayReader(Walk& walk, NodeId node) : walk_(walk), node_(node), object_(walk.object_of(node)) {
        tensor_.node = node;
        tensor_.device_type = format::graph::unknown_device;
        tensor_.device_index = -1;
    }

    ArrayBlocks read() {
        const ArrayKind kind = walk_.type(node_).array_kind;
        const Dtype* dtype = kind == ArrayKind::jax    ? read_jax()
                             : kind == ArrayKind::cupy ? read_cupy()
                                                       : read_tensorflow();
        if (dtype == nullptr) return blocks_;
        tensor_.dtype = static_cast<std::uint16_t>(dtype->number);
        walk_.check(walk_.tensors.push_back(tensor_));
        return blocks_;
    }

private:
    // The first of a native object's fields that `is_wanted`.
    template <typename Predicate>
    NodeId find_field(NodeId owner, Predicate is_wanted) {
        for (std::size_t place = offset::size;
             walk_.object_of(owner) != 0 && place < walk_.type(owner).basic_size; place += word_size) {
            const Address word = walk_.memory.word_of(walk_.object_of(owner), place);
            const NodeId found =
                word >= small_page && word < highest_user_address ? walk_.object_at(word) : 0;
            if (walk_.object_of(found) != 0 && is_wanted(found)) return found;
        }
        return 0;
    }

    NodeId field_of_type(NodeId owner, std::string_view name) {
        return find_field(
            owner, [&](NodeId one) { return last_piece(c_name_of(walk_.type(one).address), ".") == name; });
    }

    // Mangled, and empty unless the word points to an object of a C++ class.
    std::string_view class_at(Address word) {
        if (word < small_page || word >= highest_user_address) return {};
        const TypeId type = walk_.types.of_block(walk_.memory.word(word));
        return walk_.names.text(walk_.types[type].name);
    }

    Address part_of_class(Address owner, std::size_t reach, std::string_view name_ending) {
        for (Address place = owner; owner != 0 && place < owner + reach; place += word_size) {
            if (const Address word = walk_.memory.word(place); class_at(word).ends_with(name_ending))
                return word;
        }
        return 0;
    }

    // Takes the block that starts at the address for the array's data.
    bool add_block(Address address) {
        const NodeId node = walk_.node_around(address);
        const BlockId id = node != 0 ? walk_.nodes[node].block : 0;
        const Locked locked;
        if (!locked || id == 0 || walk_.blocks[id].live.address != address || block_count_ == blocks_.size())
            return false;
        const LiveBlock& block = walk_.blocks[id].live;
        const Pool pool = sites(locked).pool_of(block.site);
        tensor_.device_type = pool.is_on_device() ? on_cuda : on_cpu;
        tensor_.device_index = pool.is_on_device() && block_count_ == 0 ? pool.device : std::int8_t{-1};
        blocks_[block_count_++] = node;
        return true;
    }

    const Dtype* read_jax() {
        const NodeId value = field_of_type(node_, "ShapedArray");
        for (const Address size : tuple_items(walk_.object_of(walk_.attribute(value, "shape"))))
            tensor_.shape.append(std::max<std::int64_t>(natural_number(size), 0));
        read_sharding(field_of_type(node_, "NamedSharding"));
        const Dtype* dtype = numpy_dtype(walk_.object_of(walk_.attribute(value, "dtype")));
        shard_bytes_ = dtype != nullptr ? product_of(tensor_.shape) * dtype->size / shards_ : 0;
        if (tensor_.placement != 0) tensor_.storage_bytes = shard_bytes_;
        read_buffers(part_of_class(object_ + offset::size, walk_.type(node_).basic_size - offset::size,
                                   "9PjRtArrayE"));
        return dtype;
    }

    // They are in an InlinedVector of shared_ptr: twice the count, plus one if the next word points to them.
    void read_buffers(Address array) {
        for (Address place = array; array != 0 && place < array + native_reach; place += word_size) {
            const Address tag = walk_.memory.word(place);
            const Address first = tag % 2 == 0 ? place + word_size : walk_.memory.word(place + word_size);
            if (tag < 2 || tag / 2 > UINT16_MAX) continue;
            const std::string_view name = class_at(walk_.memory.word(first));
            if (name.find("Buffer") == std::string_view::npos) continue;
            const bool is_on_cpu = !name.ends_with("PjRtCApiBufferE");  // Its back end alone is no plug-in.
            if (is_on_cpu) tensor_.device_type = on_cpu;
            for (std::size_t index = 0; index < std::min(tag / 2, blocks_.size()); ++index) {
                const Address buffer = walk_.memory.word(first + 2 * index * word_size);
                is_on_cpu ? add_data_below(buffer) : add_handle_in(buffer);
            }
            return;
        }
    }

    // The links from a buffer to its data have no site if most arrays die young. So this looks for the
    // nearest block of the right size, and keeps out of what all buffers share.
    void add_data_below(Address buffer) {
        constexpr std::size_t largest_link = 1024;
        constexpr std::size_t most_padding = 128;
        std::array<Address, 48> links{buffer};
        std::size_t count = 1;
        for (std::size_t next = 0; next < count && shard_bytes_ >= large_block_size; ++next) {
            const std::size_t size = std::min(walk_.memory.size_in_malloc(links[next]), largest_link);
            for (Address place = links[next]; place < links[next] + size; place += word_size) {
                const Address word = walk_.memory.word(place);
                if (word < small_page || word >= highest_user_address) continue;
                const NodeId node = walk_.node_around(word);
                const BlockId block = node != 0 ? walk_.nodes[node].block : 0;
                if (block != 0 && walk_.blocks[block].live.size - shard_bytes_ <= most_padding &&
                    add_block(word))
                    return;
                // A pointer may be to a base class.
                const Address link = walk_.memory.size_in_malloc(word) != 0 ? word : word / 16 * 16;
                const std::string_view name = class_at(link);
                const bool is_shared =
                    name.ends_with("ClientE") || name.ends_with("DeviceE") || name.ends_with("MemorySpaceE");
                if (count < links.size() && !is_shared && walk_.memory.size_in_malloc(link) != 0 &&
                    std::ranges::count(links, link) == 0)
                    links[count++] = link;
            }
        }
    }

    void add_handle_in(Address buffer) {
        constexpr std::size_t first_few = 8 * word_size;
        for (Address place = buffer; place < buffer + first_few; place += word_size) {
            const Address word = walk_.memory.word(place);
            if (word < highest_user_address && add_block(address_for_handle(word))) return;
        }
    }

    // "P(data, None)", and the shape of the mesh's array of devices.
    void read_sharding(NodeId sharding) {
        constexpr std::size_t numpy_count = 24;
        constexpr std::size_t numpy_sizes = 32;
        const NodeId mesh = field_of_type(sharding, "Mesh");
        const Address devices = walk_.object_of(walk_.attribute(mesh, "devices"));
        const std::span axes = tuple_items(walk_.object_of(walk_.attribute(mesh, "axis_names")));
        if (devices == 0 ||
            static_cast<std::uint32_t>(walk_.memory.word(devices + numpy_count)) != axes.size())
            return;
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            const Address sizes = walk_.memory.word(devices + numpy_sizes);
            tensor_.mesh.append(static_cast<std::int64_t>(walk_.memory.word(sizes + axis * word_size)));
        }
        // It was a tuple once, and now has one.
        NodeId specification = field_of_type(sharding, "PartitionSpec");
        if (specification == 0) specification = field_of_type(sharding, "P");
        if (specification == 0) return;
        if (walk_.type(specification).shape != Shape::tuple)
            specification = field_of_type(specification, "tuple");

        Text<256> text;
        const auto add_axis = [&](Address name) {
            text << (text_of(name).empty() ? "None" : text_of(name));
            for (std::size_t axis = 0; axis < tensor_.mesh.count; ++axis) {
                if (text_of(axes[axis]) == text_of(name))
                    shards_ *= std::max<std::int64_t>(tensor_.mesh.sizes[axis], 1);
            }
        };
        const std::span partitions = tuple_items(walk_.object_of(specification));
        text << "P(";
        for (const Address& partition : partitions) {
            const std::span names =
                is_a(partition, type_flag::is_tuple) ? tuple_items(partition) : std::span(&partition, 1);
            for (const Address& name : names) {
                text << (&name != names.data() ? "*" : &partition != partitions.data() ? ", " : "");
                add_axis(name);
            }
        }
        tensor_.placement = walk_.names.add_text((text << ")").view());
    }

    const Dtype* read_cupy() {
        // The element count comes before the std::vector of sizes.
        bool has_shape = false;
        for (std::size_t place = offset::size;
             !has_shape && place + 4 * word_size <= walk_.type(node_).basic_size; place += word_size) {
            const Address start = walk_.memory.word_of(object_, place + word_size);
            const Address end = walk_.memory.word_of(object_, place + 2 * word_size);
            if (end - start > format::graph::max_dimensions * word_size) continue;
            tensor_.shape = {};
            for (Address size = start; size < end; size += word_size)
                tensor_.shape.append(static_cast<std::int64_t>(walk_.memory.word(size)));
            has_shape = product_of(tensor_.shape) == walk_.memory.word_of(object_, place);
        }
        const NodeId pointer = field_of_type(node_, "MemoryPointer");
        const NodeId memory = find_field(
            pointer, [&](NodeId one) { return c_name_of(walk_.type(one).address).ends_with("Memory"); });
        for (std::size_t place = offset::size; memory != 0 && place < walk_.type(memory).basic_size;
             place += word_size) {
            const Address word = walk_.memory.word_of(walk_.object_of(memory), place);
            const NodeId block = word < highest_user_address ? walk_.node_around(word) : 0;
            if (block == 0 || walk_.nodes[block].block == 0) continue;
            const LiveBlock& live = walk_.blocks[walk_.nodes[block].block].live;
            if ((live.contents != Contents::arrays && live.contents != Contents::buffers) || !add_block(word))
                continue;
            tensor_.storage_bytes = live.size > cupy_granule ? live.size : 0;
            break;
        }
        const NodeId dtype =
            find_field(node_, [&](NodeId one) { return numpy_dtype(walk_.object_of(one)) != nullptr; });
        return has_shape ? numpy_dtype(walk_.object_of(dtype)) : nullptr;
    }

    // A tensorflow::Tensor is 16 bytes for its shape and type, its element count, and its buffer.
    const Dtype* read_tensorflow() {
        static constexpr auto names = std::to_array<std::string_view>(
            {"",          "float32", "float64",    "int32",   "uint8",  "int16",  "int8",     "",
             "complex64", "int64",   "bool",       "qint8",   "quint8", "qint32", "bfloat16", "",
             "",          "uint16",  "complex128", "float16", "",       "",       "uint32",   "uint64"});
        constexpr std::size_t buffer_data = 16;
        const Address handle = part_of_class(object_ + offset::size,
                                             walk_.type(node_).basic_size - offset::size, "12TensorHandleE");
        for (Address place = handle; handle != 0 && place < handle + native_reach; place += word_size) {
            const Address buffer = walk_.memory.word(place + 3 * word_size);
            const std::size_t type = walk_.memory.word(place + word_size) >> 40 & 0xff;
            if (type >= names.size() || names[type].empty() || !read_tensorflow_shape(place) ||
                class_at(buffer).find("Buffer") == std::string_view::npos)
                continue;
            add_block(walk_.memory.word(buffer + buffer_data));
            return dtype_named(names[type]);
        }
        return nullptr;
    }

    // Sizes take 16 bits or 32. Those that do not fit in twelve bytes lie elsewhere, and are not read.
    bool read_tensorflow_shape(Address place) {
        const std::array words = {walk_.memory.word(place), walk_.memory.word(place + word_size)};
        const std::size_t count = words[1] >> 48 & 0xff;
        const std::size_t form = words[1] >> 56;
        const std::size_t bits = form == 0 ? 16 : 32;
        if (form > 1 || count * bits > 96) return false;
        tensor_.shape = {};
        for (std::size_t bit = 0; bit < count * bits; bit += bits)
            tensor_.shape.append(
                static_cast<std::int64_t>(words[bit / 64] >> bit % 64 & ((Address{1} << bits) - 1)));
        return product_of(tensor_.shape) == walk_.memory.word(place + 2 * word_size);
    }

    static constexpr std::size_t cupy_granule = 512;  // An array in a block of this size is no view of it.

    Walk& walk_;
    NodeId node_;
    Address object_;
    Tensor tensor_{};
    std::uint64_t shards_ = 1;
    std::uint64_t shard_bytes_ = 0;
    ArrayBlocks blocks_{};
    std::size_t block_count_ = 0;
};

}  // namespace

ArrayBlocks describe_array(Walk& walk, NodeId node) { return ArrayReader(walk, node).read(); }

}  // namespace stepleak::shim::graph

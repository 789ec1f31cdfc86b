#include "objects/types.hpp"

#include <algorithm>
#include <array>

namespace stepleak::shim::graph {
namespace {

using format::graph::Edge;
using format::graph::label;

struct KnownType {
    std::string_view name;
    Shape shape;
    Kind kind = Kind::object;
};

constexpr std::array known_types = {
    KnownType{"str", Shape::str},
    KnownType{"bytes", Shape::bytes},
    KnownType{"int", Shape::integer},
    KnownType{"float", Shape::number},
    KnownType{"complex", Shape::number},
    KnownType{"bool", Shape::number},
    KnownType{"NoneType", Shape::number},
    KnownType{"tuple", Shape::tuple, Kind::sequence},
    KnownType{"list", Shape::list, Kind::sequence},
    KnownType{"dict", Shape::dict, Kind::mapping},
    KnownType{"set", Shape::set, Kind::sequence},
    KnownType{"frozenset", Shape::set, Kind::sequence},
    KnownType{"collections.deque", Shape::set, Kind::sequence},
    KnownType{"function", Shape::function, Kind::function},
    KnownType{"code", Shape::code},
    KnownType{"frame", Shape::frame, Kind::frame},
    KnownType{"generator", Shape::generator, Kind::frame},
    KnownType{"coroutine", Shape::generator, Kind::frame},
    KnownType{"async_generator", Shape::generator, Kind::frame},
    KnownType{"_thread._local", Shape::thread_local_data},
    KnownType{"type", Shape::type, Kind::type},
    KnownType{"module", Shape::plain, Kind::module},
    KnownType{"cell", Shape::plain, Kind::cell},
    KnownType{"method", Shape::plain},
    KnownType{"property", Shape::plain},
    KnownType{"getset_descriptor", Shape::plain},
    KnownType{"member_descriptor", Shape::plain},
    KnownType{"method_descriptor", Shape::plain},
    KnownType{"wrapper_descriptor", Shape::plain},
    KnownType{"weakref", Shape::plain},
    KnownType{"weakref.ReferenceType", Shape::plain},
    KnownType{"torch._C.TensorBase", Shape::other, Kind::tensor},
    KnownType{"torch._C._TensorBase", Shape::other, Kind::tensor},  // In PyTorch 2.1.
};

// A class of the job's may have any name, but no C code gives a built-in name to a heap type.
const KnownType* find_known(Address type) {
    const std::string_view name = c_name_of(type);
    if (type_has(type, type_flag::heap) && name.find('.') == std::string_view::npos) return nullptr;
    const auto* known = std::ranges::find(known_types, name, &KnownType::name);
    return known != known_types.end() ? known : nullptr;
}

std::string_view module_of(Address type) {
    return text_of(dict_item(field(type, offset::type_dict), "__module__"));
}

void classify(Type& type) {
    for (Address base = type.address; base != 0; base = field(base, offset::type_base)) {
        if (const KnownType* known = find_known(base)) {
            type.shape = known->shape;
            type.kind = known->kind;
            type.built_in = base == type.address;
            return;
        }
    }
    // The main base of a model with mixins need not be Module.
    for (const Address base : tuple_items(field(type.address, offset::type_mro))) {
        if (c_name_of(base) == "Module" && module_of(base) == "torch.nn.modules.module") {
            type.kind = Kind::model;
        }
    }
}

ArrayKind find_array_kind(Address type) {
    for (Address base = type; base != 0; base = field(base, offset::type_base)) {
        const std::string_view name = c_name_of(base);
        if (name.starts_with("jaxlib.") && name.ends_with(".ArrayImpl")) return ArrayKind::jax;
        if (name == "cupy._core.core._ndarray_base") return ArrayKind::cupy;
        if (name == "tensorflow.python.framework.ops.EagerTensor") return ArrayKind::tensorflow;
    }
    return ArrayKind::none;
}

// PyMemberDef
struct Member {
    const char* name;
    int type;
    std::ptrdiff_t offset;
    int flags;
    const char* doc;

    [[nodiscard]] bool holds_object() const { return type == 6 || type == 16; }
};

}  // namespace

TypeId Types::add(Kind kind, NameId name) {
    Type type{};
    type.kind = kind;
    type.name = name;
    return types_.push_back(type) ? types_.size() - 1 : plain_block;
}

TypeId Types::add_python(Address address) {
    Type type{};
    type.address = address;
    type.heap = type_has(address, type_flag::heap);
    type.from_library = type.heap || c_name_of(address).find('.') != std::string_view::npos;
    type.basic_size = field(address, offset::type_basic_size);
    const std::uint64_t managed = (python_at_least(11) ? type_flag::managed_dict : 0) |
                                  (python_at_least(12) ? type_flag::managed_weakref : 0);
    type.header_size =
        (type_has(address, type_flag::collected) ? 16 : 0) + (type_has(address, managed) ? 16 : 0);
    type.array_kind = find_array_kind(address);
    classify(type);
    name(type);
    add_fields(type);
    if (!types_.push_back(type) || !by_address_.set(address, types_.size() - 1)) return plain_block;
    return types_.size() - 1;
}

void Types::name(Type& type) {
    if (!type.heap || c_name_of(type.address).find('.') != std::string_view::npos) {
        type.name = names_.add_text(c_name_of(type.address));
        return;
    }
    type.name = names_.add_str(field(type.address, python_layout.type_qualified_name));
    if (names_.text(type.name).empty()) type.name = names_.add_text(c_name_of(type.address));
    type.module = names_.add_str(dict_item(field(type.address, offset::type_dict), "__module__"));
}

void Types::add_fields(Type& type) {
    type.first_field = fields_.size();
    const auto add_field = [&](std::ptrdiff_t place, std::uint32_t edge_label) {
        if (place < offset::size || place + word_size > type.basic_size) return;
        if (fields_.push_back({static_cast<std::int32_t>(place), edge_label})) ++type.field_count;
    };
    add_field(field<std::ptrdiff_t>(type.address, offset::type_dict_offset), label(Edge::attributes));
    if (type.shape == Shape::function) {
        add_field(offset::function_defaults, label(Edge::attribute, names_.add_text("__defaults__")));
        add_field(offset::function_keyword_defaults,
                  label(Edge::attribute, names_.add_text("__kwdefaults__")));
    }
    for (Address base = type.address; base != 0; base = field(base, offset::type_base)) {
        if (const KnownType* known = find_known(base); known != nullptr && known->kind == Kind::tensor) {
            // Its last two fields, which it offers through getters only.
            const auto end = field<std::ptrdiff_t>(base, offset::type_basic_size);
            add_field(end - 16, label(Edge::attribute, names_.add_text("_backward_hooks")));
            add_field(end - 8, label(Edge::attribute, names_.add_text("_post_accumulate_grad_hooks")));
        }
        const auto* member = field<const Member*>(base, offset::type_members);
        for (; member != nullptr && member->name != nullptr; ++member) {
            if (member->holds_object())
                add_field(member->offset, label(Edge::attribute, names_.add_text(member->name)));
        }
    }
}

TypeId Types::find_python(Address word) const {
    const TypeId* known = word != 0 ? by_address_.find(word) : nullptr;
    return known != nullptr ? *known : plain_block;
}

std::size_t Types::size_of(const Type& type, Address object) const {
    const std::size_t fixed = type.header_size + type.basic_size;
    switch (type.shape) {
        case Shape::str: {
            const std::size_t character_size = field<std::uint32_t>(object, offset::str_state) >> 2 & 7;
            return python_layout.ascii_data + (field(object, offset::size) + 1) * character_size;
        }
        case Shape::bytes:
        case Shape::tuple:
        case Shape::code:
            return fixed + field(object, offset::size) * field(type.address, offset::type_item_size);
        case Shape::integer:
            return fixed + word_size;
        default:
            return fixed;
    }
}

TypeId Types::of_block(Address first_word) {
    if (first_word < small_page || first_word % word_size != 0) return plain_block;
    if (const TypeId* known = by_virtual_table_.find(first_word)) return *known;
    const Region* region = memory_.region_of(first_word);
    if (region == nullptr || region->file.empty()) return plain_block;
    const TypeId type = add_class(first_word);
    (void)by_virtual_table_.set(first_word, type);  // Only a cache.
    return type;
}

// In the Itanium ABI the word before a virtual table points to a type_info, whose second word is its name.
std::string_view Types::class_name(Address virtual_table, std::span<char> buffer) {
    const Address type_info = memory_.word(virtual_table - word_size);
    return memory_.c_string(memory_.word(type_info + word_size), buffer);
}

TypeId Types::add_class(Address virtual_table) {
    std::array<char, 512> buffer{};
    // A type_info is itself an instance of one of the ABI's classes, which rules out any other data.
    const Address type_info = memory_.word(virtual_table - word_size);
    if (!class_name(memory_.word(type_info), buffer).starts_with("N10__cxxabiv1")) return plain_block;
    const std::string_view name = class_name(virtual_table, buffer);
    if (name.empty()) return plain_block;
    const TypeId type = add(Kind::block, names_.add_text(name));
    if (type == plain_block) return type;
    // Their later fields are mostly padding, which in thousands of instances would sometimes be a pointer.
    if (name == "N3c1010TensorImplE") types_[type].owning_size = 48;
    if (name == "N3c1011StorageImplE") types_[type].owning_size = 40;
    types_[type].has_c_base = name.starts_with("N3xla") && name.ends_with("RawBufferE");
    types_[type].is_tensor_impl = name.ends_with("TensorImplE");
    if (name.find("5torch8autograd") != std::string_view::npos) {
        types_[type].shape =
            name.find("Backward") != std::string_view::npos ? Shape::backward : Shape::autograd;
    }
    return type;
}

}  // namespace stepleak::shim::graph

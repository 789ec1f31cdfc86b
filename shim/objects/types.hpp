// The types of a walk's nodes: Python's, C++ classes and the kinds of root. Also the names that a walk meets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/containers.hpp"
#include "cpython/objects.hpp"
#include "objects/memory.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::shim::graph {

using NameId = std::uint32_t;  // Counts from 1.

// The names that a walk has met. Most are never written, so a Python str is not read until its text is asked
// for. Without memory for a name, its id is 0 and its text is empty.
class Names {
public:
    NameId add_str(Address str) { return str != 0 && keys_.push_back(str) ? keys_.size() : 0; }

    NameId add_text(std::string_view text) {
        const std::uint64_t key = copied | text.size() << 32 | texts_.size();
        return texts_.append(text) && keys_.push_back(key) ? keys_.size() : 0;
    }

    // Equal for two ids of one str.
    [[nodiscard]] std::uint64_t key(NameId name) const { return keys_[name - 1]; }

    // Valid until the next add_text().
    [[nodiscard]] std::string_view text(NameId name) const {
        if (name == 0) return {};
        const std::uint64_t place = key(name);
        if ((place & copied) == 0) return text_of(place);
        return {texts_.data() + static_cast<std::uint32_t>(place), (place & ~copied) >> 32};
    }

private:
    static constexpr std::uint64_t copied = std::uint64_t{1} << 63;

    Scoped<Vector<std::uint64_t>> keys_;  // The address of a str, or `copied` with a size and an offset.
    Scoped<Vector<char>> texts_;
};

using format::graph::Kind;
using TypeId = std::uint32_t;

// The built-in type that a Python type derives from, where the walk treats it specially.
enum class Shape : std::uint8_t {
    other,
    str,
    bytes,
    integer,
    number,
    tuple,
    list,
    dict,
    set,
    function,
    code,
    frame,
    generator,
    thread_local_data,
    type,
    plain,     // The collector sees all that it owns.
    autograd,  // Not Python: a C++ class of an autograd graph, such as a tensor's link to it.
    backward,  // One that computes a gradient.
};

enum class ArrayKind : std::uint8_t { none, jax, cupy, tensorflow };

// A field that holds an object, and the label of the edge that it makes.
struct Field {
    std::int32_t offset;
    std::uint32_t label;
};

struct Type {
    Address address;  // Zero unless it is a Python type.
    Kind kind;
    Shape shape;
    bool built_in;  // The shape's own type, not a subclass of it.
    bool heap;
    bool is_tensor_impl;  // Its parts may have no site, though it has one.
    ArrayKind array_kind;
    bool has_c_base;           // Owners point to a plain struct near its start.
    bool from_library;         // Or from the job, as opposed to the interpreter.
    std::uint8_t header_size;  // What lies before an instance in its block.
    std::uint32_t basic_size;
    std::uint32_t owning_size;  // If not 0, only so much of a C++ class points to blocks that it owns.
    std::uint32_t first_field;
    std::uint32_t field_count;
    NameId module;
    NameId name;
    std::uint64_t live_count;
    std::uint64_t live_bytes;

    [[nodiscard]] bool is_array() const { return kind == Kind::tensor || array_kind != ArrayKind::none; }

    // Its instances refer to nothing.
    [[nodiscard]] bool is_atom() const { return built_in && shape >= Shape::str && shape <= Shape::number; }
};

class Types {
public:
    static constexpr TypeId plain_block = 0;  // Also what a type becomes if there is no memory for it.

    Types(Names& names, Memory& memory) : names_(names), memory_(memory) {}

    [[nodiscard]] bool start() { return add(Kind::block, 0) == plain_block && !types_.empty(); }

    TypeId add(Kind kind, NameId name);

    // `type` must be a live Python type.
    TypeId of_python(Address type) {
        const TypeId* known = by_address_.find(type);
        return known != nullptr ? *known : add_python(type);
    }

    // Any word may be given. It is plain_block unless the word is a Python type that has a known instance.
    [[nodiscard]] TypeId find_python(Address word) const;

    // The C++ class of a block that starts with this word, or plain_block.
    TypeId of_block(Address first_word);

    // The bytes of a live instance, without the buffers that it points to.
    [[nodiscard]] std::size_t size_of(const Type& type, Address object) const;

    [[nodiscard]] std::span<const Field> fields(const Type& type) const {
        return {fields_.data() + type.first_field, type.field_count};
    }

    Type& operator[](TypeId type) const { return types_[type]; }
    [[nodiscard]] std::size_t size() const { return types_.size(); }

private:
    TypeId add_python(Address address);
    void name(Type& type);
    void add_fields(Type& type);
    TypeId add_class(Address virtual_table);
    std::string_view class_name(Address virtual_table, std::span<char> buffer);

    Names& names_;
    Memory& memory_;
    Scoped<Vector<Type>> types_;
    Scoped<Vector<Field>> fields_;
    Scoped<Map<TypeId>> by_address_;
    Scoped<Map<TypeId>> by_virtual_table_;
};

}  // namespace stepleak::shim::graph

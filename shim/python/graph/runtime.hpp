// What a walk needs to know about CPython: a few functions, and where the fields of its objects lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/system.hpp"

namespace stepleak::shim::graph {

using Address = std::uintptr_t;
inline constexpr std::size_t word_size = sizeof(Address);

// Unchecked: only for a live object, which the GIL keeps as it is. Anything else goes through Memory.
template <typename T = Address>
T field(Address object, std::ptrdiff_t offset) {
    T value;
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    std::memcpy(&value, reinterpret_cast<const char*>(object) + offset, sizeof value);
    return value;
}

// Offsets that are the same in all supported versions.
namespace offset {
inline constexpr int gc_header = -16;
inline constexpr int managed_dict = -24;
inline constexpr int type = 8;
inline constexpr int size = 16;
inline constexpr int type_name = 24;
inline constexpr int type_basic_size = 32;
inline constexpr int type_item_size = 40;
inline constexpr int type_flags = 168;
inline constexpr int type_traverse = 184;
inline constexpr int type_members = 240;
inline constexpr int type_base = 256;
inline constexpr int type_dict = 264;
inline constexpr int type_dict_offset = 288;
inline constexpr int list_items = 24;
inline constexpr int dict_keys = 32;
inline constexpr int dict_values = 40;
inline constexpr int module_dict = 16;
inline constexpr int function_name = 40;
inline constexpr int function_code = 48;
inline constexpr int function_defaults = 56;
inline constexpr int function_keyword_defaults = 64;
inline constexpr int function_closure = 72;
inline constexpr int builtin_definition = 16;
inline constexpr int builtin_self = 24;
inline constexpr int definition_function = 8;
inline constexpr int definition_flags = 16;
inline constexpr int frame_object_data = 24;
inline constexpr int int_digits = 24;
inline constexpr int str_state = 32;
}  // namespace offset

namespace type_flag {
inline constexpr std::uint64_t inline_values = 1U << 2;    // From 3.13.
inline constexpr std::uint64_t managed_weakref = 1U << 3;  // From 3.12.
inline constexpr std::uint64_t managed_dict = 1U << 4;     // From 3.11.
inline constexpr std::uint64_t heap = 1U << 9;
inline constexpr std::uint64_t collected = 1U << 14;
inline constexpr std::uint64_t is_int = 1U << 24;
inline constexpr std::uint64_t is_tuple = 1U << 26;
inline constexpr std::uint64_t is_str = 1U << 28;
inline constexpr std::uint64_t is_dict = 1U << 29;
inline constexpr std::uint64_t is_type = 1U << 31;
}  // namespace type_flag

// Offsets that differ. Zero means that the version has no such field, except where noted.
struct Layout {
    int minor_version;
    int tuple_items;
    int ascii_data;
    int latin1_data;
    int type_qualified_name;  // The shared keys of instances follow it.
    int thread_size;
    int thread_frame;
    int thread_frame_inner;  // Negative where thread_frame is the frame itself.
    int frame_previous;
    int frame_code;  // May be zero.
    int frame_globals;
    int frame_locals_dict;
    int frame_variables;
    int frame_owner;
    int generator_frame;
    int code_file;
    int code_name;
    int code_stack_size;
    int code_variable_names;
};

struct Runtime {
    Layout layout;
    Address type_type;
    Address (*interpreter)();
    Address (*main_interpreter)();
    Address (*first_thread)(Address interpreter);
    Address (*next_thread)(Address thread);
    Address (*modules)();
    int (*dict_next)(Address dict, std::ptrdiff_t* position, Address* key, Address* value);
    void (*release)(Address object);

    [[nodiscard]] bool at_least(int minor_version) const { return layout.minor_version >= minor_version; }

    [[nodiscard]] std::span<const Address> tuple_items(Address tuple) const;

    // Empty for anything but a str of Latin-1 characters. Wider names are rare, and stay unnamed.
    [[nodiscard]] std::string_view text(Address object) const;

    // Negative for anything but an int from 0 to 2^60.
    [[nodiscard]] std::int64_t natural_number(Address object) const;

    // The value under a str key, or zero. It compares text, so no __hash__ or __eq__ runs.
    [[nodiscard]] Address dict_item(Address dict, std::string_view key) const;

    template <typename Visit>
    void for_each_item(Address dict, Visit visit) const {
        Address key = 0;
        Address value = 0;
        for (std::ptrdiff_t position = 0; dict_next(dict, &position, &key, &value) != 0;) visit(key, value);
    }
};

// Null if the interpreter is not supported. Takes the loader's lock the first time.
const Runtime* find_runtime();

inline Address type_of(Address object) { return field(object, offset::type); }
inline bool type_has(Address type, std::uint64_t flags) {
    return (field(type, offset::type_flags) & flags) != 0;
}
inline bool is_a(Address object, std::uint64_t flag) {
    return object != 0 && type_has(type_of(object), flag);
}
inline std::string_view c_name_of(Address type) { return field<const char*>(type, offset::type_name); }

}  // namespace stepleak::shim::graph

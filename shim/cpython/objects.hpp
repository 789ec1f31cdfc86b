// Reads Python's objects and frames in place. Nothing here runs the job's code, allocates or changes a
// reference count, as `f_locals` and `__dict__` would.
#pragma once

#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "cpython/interpreter.hpp"

namespace stepleak::shim {

// Unchecked: only for a live object, which the GIL keeps as it is.
template <typename T = Address>
T field(Address object, std::ptrdiff_t offset) {
    T value;
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    std::memcpy(&value, reinterpret_cast<const char*>(object) + offset, sizeof value);
    return value;
}

inline Address type_of(Address object) { return field(object, offset::type); }
inline bool type_has(Address type, std::uint64_t flags) {
    return (field(type, offset::type_flags) & flags) != 0;
}
inline bool is_a(Address object, std::uint64_t flag) {
    return object != 0 && type_has(type_of(object), flag);
}
inline std::string_view c_name_of(Address type) { return field<const char*>(type, offset::type_name); }

// Gives the function that the type had.
template <typename Function>
Function replace_slot(Address type, int place, Function hook) {
    return std::exchange(*reinterpret_cast<Function*>(type + place), hook);
}

inline std::span<const Address> tuple_items(Address tuple) {
    if (!is_a(tuple, type_flag::is_tuple)) return {};
    return {reinterpret_cast<const Address*>(tuple + python_layout.tuple_items), field(tuple, offset::size)};
}

// Empty for anything but a str of Latin-1 characters. Wider names are rare, and stay unnamed.
inline std::string_view text_of(Address object) {
    constexpr unsigned kind_and_compact = 0x3c;
    constexpr unsigned one_byte_and_compact = 0x24;
    constexpr unsigned ascii = 0x40;
    if (!is_a(object, type_flag::is_str)) return {};
    const auto state = field<std::uint32_t>(object, offset::str_state);
    if ((state & kind_and_compact) != one_byte_and_compact) return {};
    const Address data =
        object + ((state & ascii) != 0 ? python_layout.ascii_data : python_layout.compact_data);
    return {reinterpret_cast<const char*>(data), field(object, offset::size)};
}

// Negative for anything but an int from 0 to 2^60.
inline std::int64_t natural_number(Address object) {
    if (!is_a(object, type_flag::is_int)) return -1;
    auto digits = field<std::int64_t>(object, offset::size);
    // From 3.12 the size is a tag: the count of digits above three bits, of which 2 means negative.
    if (python_at_least(12)) digits = (digits & 2) != 0 ? -1 : digits >> 3;
    if (digits < 0 || digits > 2) return -1;
    std::int64_t value = 0;
    while (digits-- > 0) value = value << 30 | field<std::uint32_t>(object, offset::int_digits + 4 * digits);
    return value;
}

template <typename Visit>
void for_each_item(Address dict, Visit visit) {
    Address key = 0;
    Address value = 0;
    for (std::ptrdiff_t position = 0; py.PyDict_Next(dict, &position, &key, &value) != 0;) visit(key, value);
}

// The value under a str key, or zero. It compares text, so no __hash__ or __eq__ runs.
inline Address dict_item(Address dict, std::string_view key) {
    if (!is_a(dict, type_flag::is_dict)) return 0;
    Address name = 0;
    Address value = 0;
    for (std::ptrdiff_t position = 0; py.PyDict_Next(dict, &position, &name, &value) != 0;) {
        if (text_of(name) == key) return value;
    }
    return 0;
}

// Calls visit(object) for each reference that an object which the collector tracks reports to it.
template <typename Visit>
void traverse(Address object, Visit visit) {
    using Callback = int (*)(Address target, void* context);
    const Callback callback = [](Address target, void* context) {
        (*static_cast<Visit*>(context))(target);
        return 0;
    };
    const auto function = field<int (*)(Address, Callback, void*)>(type_of(object), offset::type_traverse);
    if (function != nullptr) function(object, callback, &visit);
}

// Calls visit(state) for each thread of this interpreter.
template <typename Visit>
void for_each_thread(Visit visit) {
    for (Address state = py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Get()); state != 0;
         state = py.PyThreadState_Next(state))
        visit(state);
}

inline Address code_of(Address frame) { return field(frame, python_layout.frame.code) & ~reference_tags; }

// Whether the frame stands for a call from C, and runs no code.
inline bool is_entry_frame(Address frame) {
    return python_layout.loop.marker == LoopMarker::entry_frame &&
           field<std::uint8_t>(frame, python_layout.frame.owner) >= first_entry_frame_owner;
}

// The frame inside a frame object or a generator. Zero for a generator of 3.10, which has none inside.
inline Address frame_in(Address object, bool is_generator) {
    if (is_generator) return python_at_least(11) ? object + python_layout.generator_frame : 0;
    return python_at_least(11) ? field(object, offset::frame_object_data) : object;
}

// Calls visit(name) for each slot of a frame that runs `code`: locals, then cells, then free variables.
template <typename Visit>
void for_each_variable(Address code, Visit visit) {
    const int names = python_layout.code.variable_names;
    for (const Address name : tuple_items(field(code, names))) visit(name);
    if (python_at_least(11)) return;
    for (const int more : {names + 16, names + 8}) {
        for (const Address name : tuple_items(field(code, more))) visit(name);
    }
}

}  // namespace stepleak::shim

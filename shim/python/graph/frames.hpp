// The variables of a Python frame, read in place: `f_locals` would copy them and prolong their lives.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "python/graph/runtime.hpp"

namespace stepleak::shim::graph {

// From 3.14 a frame's references are tagged. The low bit marks one that is borrowed, and both an int.
inline constexpr Address reference_tags = 3;

inline Address code_of(const Runtime& runtime, Address frame) {
    return field(frame, runtime.layout.frame_code) & ~reference_tags;
}

// The frame inside a frame object or a generator. Zero for a generator of 3.10, which points to a frame
// object.
inline Address frame_in(const Runtime& runtime, Address object, bool is_generator) {
    if (is_generator) return runtime.at_least(11) ? object + runtime.layout.generator_frame : 0;
    return runtime.at_least(11) ? field(object, offset::frame_object_data) : object;
}

// Calls visit(name) for each slot of a frame that runs `code`: locals, then cells, then free variables.
template <typename Visit>
void for_each_variable(const Runtime& runtime, Address code, Visit visit) {
    const int names = runtime.layout.code_variable_names;
    for (const Address name : runtime.tuple_items(field(code, names))) visit(name);
    if (runtime.at_least(11)) return;
    for (const int more : {names + 16, names + 8}) {
        for (const Address name : runtime.tuple_items(field(code, more))) visit(name);
    }
}

}  // namespace stepleak::shim::graph

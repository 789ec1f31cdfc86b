// The offsets that differ between the versions of CPython.
#pragma once

#include <cstdint>

namespace stepleak::shim {

// How to find the place on the C stack of the interpreter loop that runs a frame.
enum class LoopMarker : std::uint8_t {
    record_per_frame,  // Each frame has its own loop, with a record in the thread's chain.
    record_per_entry,  // As before, but a loop runs frames up to one whose entry flag is set.
    entry_frame,       // Each loop puts a frame of its own, on the C stack, in the chain of frames.
};

// A field that a version lacks is left out of its entry.
struct PythonLayout {
    using Offset = std::uint16_t;

    int minor_version = 0;
    struct {  // PyThreadState
        Offset size = 0;
        Offset frame = 0;  // The innermost frame, or the loop's record if that has the frame.
        Offset loop_record = 0;
        Offset trace_function = 0;
        Offset tracing_depth = 0;  // Only where no function changes it.
    } thread{};
    struct {  // The interpreter loop's record on the C stack, _PyCFrame.
        LoopMarker marker{};
        bool has_frame = false;
        Offset frame = 0;
        Offset previous = 0;
    } loop{};
    struct {  // _PyInterpreterFrame, or PyFrameObject in 3.10.
        Offset previous = 0;
        Offset code = 0;
        Offset position = 0;  // An instruction's index in 3.10, and its address later.
        Offset globals = 0;
        Offset locals = 0;
        Offset variables = 0;
        Offset stack_top = 0;  // A depth in 3.10, a count with the variables up to 3.13, and then an address.
        Offset is_entry = 0;
        Offset owner = 0;
    } frame{};
    struct {  // PyCodeObject
        Offset file = 0;
        Offset name = 0;
        Offset qualified_name = 0;  // The plain name in 3.10.
        Offset first_line = 0;
        Offset line_table = 0;
        Offset stack_size = 0;
        Offset variable_names = 0;  // In 3.10 the names of free variables and of cells follow it.
        Offset bytecode = 0;
        Offset first_traceable = 0;
    } code{};
    Offset ascii_data = 0;
    Offset compact_data = 0;  // Of a str that is not ASCII.
    Offset tuple_items = 0;
    Offset type_qualified_name = 0;  // The shared keys of instances follow it.
    Offset generator_frame = 0;
};

}  // namespace stepleak::shim

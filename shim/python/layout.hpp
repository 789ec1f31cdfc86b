// Where each CPython version keeps what a stack needs, as byte offsets for x86-64 builds with the GIL.
#pragma once

#include <array>
#include <cstdint>

namespace stepleak::shim {

// How to find the place on the C stack of the interpreter loop that runs a frame.
enum class LoopMarker : std::uint8_t {
    record_per_frame,  // Each frame has its own loop, with a record in the thread's chain.
    record_per_entry,  // As before, but a loop runs frames up to one whose entry flag is set.
    entry_frame,       // Each loop puts a frame of its own, on the C stack, in the chain of frames.
};

struct PythonLayout {
    int minor_version;
    LoopMarker loop_marker;
    bool frame_is_in_loop_record;  // The thread state points to the loop's record, and that to the frame.
    bool position_is_index;        // Otherwise it points into the bytecode.

    std::uint16_t state_frame;
    std::uint16_t state_loop_record;
    std::uint16_t record_frame;
    std::uint16_t record_previous;

    std::uint16_t frame_previous;
    std::uint16_t frame_code;
    std::uint16_t frame_position;
    std::uint16_t frame_flag;  // The entry flag, or the owner where there are entry frames.

    std::uint16_t code_filename;
    std::uint16_t code_name;
    std::uint16_t code_first_line;
    std::uint16_t code_line_table;
    std::uint16_t code_bytecode;
    std::uint16_t code_first_traceable;

    std::uint16_t ascii_data;
    std::uint16_t compact_data;
};

inline constexpr std::array<PythonLayout, 5> python_layouts = {{
    // clang-format off
    //                                               state   record  frame            code                          str
    {10, LoopMarker::record_per_frame, false, true,  24, 48, 0, 8,   24, 32, 96, 0,   104, 112, 40, 120, 0,   0,    48, 72},
    {11, LoopMarker::record_per_entry, true,  false, 56, 56, 8, 16,  48, 32, 56, 68,  112, 120, 72, 136, 184, 168,  48, 72},
    {12, LoopMarker::entry_frame,      true,  false, 56, 0,  0, 0,   8,  0,  56, 70,  112, 120, 68, 136, 192, 176,  40, 56},
    {13, LoopMarker::entry_frame,      false, false, 72, 0,  0, 0,   8,  0,  56, 70,  112, 120, 68, 136, 200, 184,  40, 56},
    {14, LoopMarker::entry_frame,      false, false, 72, 0,  0, 0,   8,  0,  56, 74,  112, 120, 68, 136, 208, 192,  40, 56},
    // clang-format on
}};

// Later versions have functions for it.
inline constexpr std::uint16_t tracing_depth_offset_in_3_10 = 44;

// The same in all of them.
inline constexpr std::uint16_t object_type_offset = 8;
inline constexpr std::uint16_t object_size_offset = 16;
inline constexpr std::uint16_t bytes_data_offset = 32;
inline constexpr std::uint16_t string_state_offset = 32;
inline constexpr std::uint8_t first_entry_frame_owner = 3;
inline constexpr std::uintptr_t reference_tag_bits = 3;

}  // namespace stepleak::shim

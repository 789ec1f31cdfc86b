// Where CPython keeps what the shim reads, as byte offsets for 64-bit builds with the GIL.
// To support another version, add an entry to `python_layouts`.
#pragma once

#include <array>
#include <cstdint>

#include "arch/cpu.hpp"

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

// clang-format off
inline constexpr std::array<PythonLayout, 5> python_layouts = {{
    {.minor_version = 10,
     .thread = {.size = 280, .frame = 24, .loop_record = 48, .trace_function = 64, .tracing_depth = 44},
     .loop = {.marker = LoopMarker::record_per_frame, .previous = 8},
     .frame = {.previous = 24, .code = 32, .position = 96, .globals = 48, .locals = 56, .variables = 352,
               .stack_top = 80},
     .code = {.file = 104, .name = 112, .qualified_name = 112, .first_line = 40, .line_table = 120,
              .stack_size = 32, .variable_names = 72},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24, .type_qualified_name = 864},
    {.minor_version = 11,
     .thread = {.size = 360, .frame = 56, .loop_record = 56, .trace_function = 72},
     .loop = {.marker = LoopMarker::record_per_entry, .has_frame = true, .frame = 8, .previous = 16},
     .frame = {.previous = 48, .code = 32, .position = 56, .globals = 8, .locals = 24, .variables = 72,
               .stack_top = 64, .is_entry = 68},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 72, .line_table = 136,
              .stack_size = 68, .variable_names = 96, .bytecode = 184, .first_traceable = 168},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24, .type_qualified_name = 864,
     .generator_frame = 80},
    {.minor_version = 12,
     .thread = {.size = 288, .frame = 56, .trace_function = 72},
     .loop = {.marker = LoopMarker::entry_frame, .has_frame = true, .frame = 0},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 72,
               .stack_top = 64, .owner = 70},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136,
              .stack_size = 64, .variable_names = 96, .bytecode = 192, .first_traceable = 176},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .type_qualified_name = 872,
     .generator_frame = 72},
    {.minor_version = 13,
     .thread = {.size = 304, .frame = 72, .trace_function = 88},
     .loop = {.marker = LoopMarker::entry_frame},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 72,
               .stack_top = 64, .owner = 70},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136,
              .stack_size = 64, .variable_names = 96, .bytecode = 200, .first_traceable = 184},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .type_qualified_name = 872,
     .generator_frame = 72},
    {.minor_version = 14,
     .thread = {.size = 304, .frame = 72, .trace_function = 88},
     .loop = {.marker = LoopMarker::entry_frame},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 80,
               .stack_top = 64, .owner = 74},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136,
              .stack_size = 64, .variable_names = 96, .bytecode = 208, .first_traceable = 192},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 32, .type_qualified_name = 872,
     .generator_frame = 72},
}};
// clang-format on

// That of the job's interpreter. Its version is 0 if there is none, or none that is supported.
alignas(64) inline constinit PythonLayout python_layout{};

inline bool python_at_least(int minor_version) { return python_layout.minor_version >= minor_version; }

// Offsets that are the same in all supported versions.
namespace offset {
inline constexpr int gc_header = -16;
inline constexpr int managed_dict = -24;
inline constexpr int type = 8;
inline constexpr int size = 16;
inline constexpr int type_name = 24;
inline constexpr int type_basic_size = 32;
inline constexpr int type_item_size = 40;
inline constexpr int type_deallocate = 48;
inline constexpr int type_call_offset = 56;  // Of an instance's vectorcall function.
inline constexpr int type_call = 128;
inline constexpr int type_flags = 168;
inline constexpr int type_traverse = 184;
inline constexpr int type_members = 240;
inline constexpr int type_base = 256;
inline constexpr int type_dict = 264;
inline constexpr int type_dict_offset = 288;
inline constexpr int type_allocate = 304;
inline constexpr int type_mro = 344;
inline constexpr int list_items = 24;
inline constexpr int float_value = 16;
inline constexpr int set_used = 24;
inline constexpr int deque_maxlen = 64;
inline constexpr int lru_cache_table = 72;
inline constexpr int lru_cache_maxsize = 96;
inline constexpr int tee_block = 16;
inline constexpr int tee_index = 24;
inline constexpr int tee_block_length = 24;
inline constexpr int tee_next_block = 32;
inline constexpr int dict_keys = 32;
inline constexpr int dict_values = 40;
inline constexpr int keys_log2_index_bytes = 9;  // These three from 3.11.
inline constexpr int keys_entry_count = 24;
inline constexpr int keys_indices = 32;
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
inline constexpr int bytes_data = 32;
inline constexpr int bytearray_data = 32;
inline constexpr int pool_block_count = 0;
inline constexpr int pool_free_list = 8;
inline constexpr int pool_size_class = 36;
inline constexpr int pool_next_place = 40;
inline constexpr int pool_last_place = 44;
}  // namespace offset

namespace type_flag {
inline constexpr std::uint64_t inline_values = 1U << 2;    // From 3.13.
inline constexpr std::uint64_t managed_weakref = 1U << 3;  // From 3.12.
inline constexpr std::uint64_t managed_dict = 1U << 4;     // From 3.11.
inline constexpr std::uint64_t heap = 1U << 9;
inline constexpr std::uint64_t has_vectorcall = 1U << 11;
inline constexpr std::uint64_t collected = 1U << 14;
inline constexpr std::uint64_t is_int = 1U << 24;
inline constexpr std::uint64_t is_tuple = 1U << 26;
inline constexpr std::uint64_t is_str = 1U << 28;
inline constexpr std::uint64_t is_dict = 1U << 29;
inline constexpr std::uint64_t is_type = 1U << 31;
}  // namespace type_flag

// A frame whose owner is this or higher stands for C code.
inline constexpr std::uint8_t first_entry_frame_owner = 3;

// From 3.14 a frame's references are tagged. The low bit marks one that is borrowed, and both an int.
inline constexpr Address reference_tags = 3;

}  // namespace stepleak::shim

// Generated from each CPython's headers by scripts/python_layouts.py. Include cpython/layout.hpp instead.
#pragma once

#include <array>

#include "cpython/layout_fields.hpp"

// clang-format off
namespace stepleak::shim {

inline constexpr std::array<PythonLayout, 6> python_layouts = {{
    {.minor_version = 10,
     .thread = {.size = 280, .frame = 24, .loop_record = 48, .trace_function = 64, .tracing_depth = 44},
     .loop = {.marker = LoopMarker::record_per_frame, .previous = 8},
     .frame = {.previous = 24, .code = 32, .position = 96, .globals = 48, .locals = 56, .variables = 352, .stack_top = 80},
     .code = {.file = 104, .name = 112, .qualified_name = 112, .first_line = 40, .line_table = 120, .stack_size = 32, .variable_names = 72},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24, .type_qualified_name = 864},
    {.minor_version = 11,
     .thread = {.size = 360, .frame = 56, .loop_record = 56, .trace_function = 72},
     .loop = {.marker = LoopMarker::record_per_entry, .has_frame = true, .frame = 8, .previous = 16},
     .frame = {.previous = 48, .code = 32, .position = 56, .globals = 8, .locals = 24, .variables = 72, .stack_top = 64, .is_entry = 68},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 72, .line_table = 136, .stack_size = 68, .variable_names = 96, .bytecode = 184, .first_traceable = 168},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24, .type_qualified_name = 864, .generator_frame = 80},
    {.minor_version = 12,
     .thread = {.size = 288, .frame = 56, .trace_function = 72},
     .loop = {.marker = LoopMarker::entry_frame, .has_frame = true, .frame = 0},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 72, .stack_top = 64, .owner = 70},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136, .stack_size = 64, .variable_names = 96, .bytecode = 192, .first_traceable = 176},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .type_qualified_name = 872, .generator_frame = 72},
    {.minor_version = 13,
     .thread = {.size = 304, .frame = 72, .trace_function = 88},
     .loop = {.marker = LoopMarker::entry_frame},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 72, .stack_top = 64, .owner = 70},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136, .stack_size = 64, .variable_names = 96, .bytecode = 200, .first_traceable = 184},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .type_qualified_name = 872, .generator_frame = 72},
    {.minor_version = 14,
     .thread = {.size = 304, .frame = 72, .trace_function = 88},
     .loop = {.marker = LoopMarker::entry_frame},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 80, .stack_top = 64, .owner = 74},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136, .stack_size = 64, .variable_names = 96, .bytecode = 208, .first_traceable = 192},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 32, .type_qualified_name = 872, .generator_frame = 72},
    {.minor_version = 15,
     .thread = {.size = 344, .frame = 72, .trace_function = 112},
     .loop = {.marker = LoopMarker::entry_frame},
     .frame = {.previous = 8, .code = 0, .position = 56, .globals = 24, .locals = 40, .variables = 80, .stack_top = 64, .owner = 74},
     .code = {.file = 112, .name = 120, .qualified_name = 128, .first_line = 68, .line_table = 136, .stack_size = 64, .variable_names = 96, .bytecode = 208, .first_traceable = 192},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 32, .type_qualified_name = 880, .generator_frame = 72},
}};

namespace offset {
inline constexpr int type = 8;
inline constexpr int size = 16;
inline constexpr int type_name = 24;
inline constexpr int type_basic_size = 32;
inline constexpr int type_item_size = 40;
inline constexpr int type_deallocate = 48;
inline constexpr int type_call_offset = 56;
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
inline constexpr int dict_keys = 32;
inline constexpr int dict_values = 40;
inline constexpr int keys_log2_index_bytes = 9;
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

}  // namespace stepleak::shim
// clang-format on

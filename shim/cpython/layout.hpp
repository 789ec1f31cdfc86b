// Where CPython keeps what the shim reads, as byte offsets for 64-bit builds with the GIL.
#pragma once

#include <cstdint>

#include "arch/cpu.hpp"
#include "cpython/layouts.hpp"

namespace stepleak::shim {

// That of the job's interpreter. Its version is 0 if there is none, or none that is supported.
alignas(64) inline constinit PythonLayout python_layout{};

inline bool python_at_least(int minor_version) { return python_layout.minor_version >= minor_version; }

// These are in no header. They are the same in all supported versions.
namespace offset {
inline constexpr int gc_header = -16;
inline constexpr int managed_dict = -24;
inline constexpr int deque_maxlen = 64;
inline constexpr int lru_cache_table = 72;
inline constexpr int lru_cache_maxsize = 96;
inline constexpr int tee_block = 16;
inline constexpr int tee_index = 24;
inline constexpr int tee_block_length = 24;
inline constexpr int tee_next_block = 32;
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

// A frame whose owner is this or higher stands for C code. From 3.15 each thread has one at its base.
inline constexpr std::uint8_t first_entry_frame_owner = 3;

// From 3.14 a frame's references are tagged. The low bit marks one that is borrowed, and both an int.
inline constexpr Address reference_tags = 3;

}  // namespace stepleak::shim

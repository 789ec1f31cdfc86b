// The shim's way to the kernel. Nothing here sets errno, is a cancellation point or reaches a hook.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace stepleak::shim {

inline constexpr std::size_t page_size = 4096;

using Nanoseconds = std::int64_t;
inline constexpr Nanoseconds millisecond = 1'000'000;
inline constexpr Nanoseconds second = 1000 * millisecond;

long raw_system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);

// Returns the kernel's result: a negative error number on failure.
template <typename... Arguments>
long system_call(long number, Arguments... arguments) {
    return raw_system_call(number, (long)arguments...);  // NOLINT(*-casting): integers and pointers alike
}

// Zeroed memory of the shim's own, or null.
void* map_pages(std::size_t size);
void* remap_pages(void* start, std::size_t old_size, std::size_t new_size);
void unmap_pages(void* start, std::size_t size);
// For a large table that is used all over: a look-up then seldom misses the TLB.
void prefer_huge_pages(void* start, std::size_t size);
// For whole pages of zero-initialised static data. Unlike writing zeros, it brings no page into memory.
void zero_pages(void* start, std::size_t size);
std::size_t mapped_bytes();
// Whether the address lies in those mappings or in the shim's static data.
bool is_shim_memory(std::uintptr_t address);
// While set, unmap_pages does nothing: for dropping tables whose state cannot be trusted.
void keep_pages_mapped(bool keep);

Nanoseconds monotonic_time();
// A few milliseconds behind, and several times cheaper.
Nanoseconds coarse_time();

template <typename T>
T load(std::uintptr_t address) {
    return *reinterpret_cast<const T*>(address);
}

inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

bool is_readable(std::uintptr_t address);
// Copies from memory that may be unmapped at any moment.
bool copy_checked(void* to, std::uintptr_t from, std::size_t size);

// As much of the file as fits; empty if it cannot be read.
std::string_view read_file(const char* path, std::span<char> buffer);

}  // namespace stepleak::shim

// The shim's way to the kernel. Nothing here sets errno, is a cancellation point or reaches a hook.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "arch/cpu.hpp"

namespace stepleak::shim {

using Nanoseconds = std::int64_t;
inline constexpr Nanoseconds millisecond = 1'000'000;
inline constexpr Nanoseconds second = 1000 * millisecond;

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
// For zero-initialised static data. Unlike writing zeros, it brings no whole page into memory.
void zero_pages(void* start, std::size_t size);
std::size_t mapped_bytes();
// Whether the address lies in those mappings or in the shim's static data.
bool is_shim_memory(Address address);
// While set, unmap_pages does nothing: for dropping tables whose state cannot be trusted.
void keep_pages_mapped(bool keep);

Nanoseconds monotonic_time();
// A few milliseconds behind, and several times cheaper.
Nanoseconds coarse_time();
Nanoseconds wall_time();
// It stands still while the thread waits for a processor.
Nanoseconds thread_time();
// It leaves alone what the kernel keeps to restart a sleep that attaching has interrupted.
void sleep_for(Nanoseconds time);

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

constexpr Address small_page_of(Address address) { return address & ~(small_page - 1); }
inline Address page_of(Address address) { return address & ~(page_size() - 1); }
inline std::size_t whole_pages(std::size_t size) { return page_of(size + page_size() - 1); }

struct AddressRange {
    Address start = 0;
    Address end = 0;

    [[nodiscard]] bool contains(Address address) const { return address - start < end - start; }
};

bool is_readable(Address address);
bool is_writable(Address address);
// Copies from memory that may be unmapped at any moment.
bool copy_checked(void* to, Address from, std::size_t size);

// As much of the file as fits; empty if it cannot be read.
std::string_view read_file(const char* path, std::span<char> buffer);
// Where a symbolic link points; empty if it cannot be read.
std::string_view read_link(const char* path, std::span<char> buffer);
// Empty if it does not fit.
std::string_view working_directory(std::span<char> buffer);

struct FolderEntry {
    std::string_view name;
    std::uint64_t inode;
    bool is_folder;
};

// Visits each entry of a folder but the two dots. False if it cannot be read.
bool for_each_entry(const char* folder, void (*visit)(const FolderEntry&, void* context), void* context);

template <typename Visit>
bool for_each_entry(const char* folder, Visit visit) {
    return for_each_entry(
        folder, [](const FolderEntry& entry, void* context) { (*static_cast<Visit*>(context))(entry); },
        &visit);
}

// How many bytes of the range's whole pages are not in memory. 0 if that cannot be told.
std::size_t bytes_not_resident(Address start, std::size_t size);

// The lowest limit on tasks of the control groups that the process is in.
std::optional<std::int64_t> find_task_limit(std::span<char> buffer);

struct MemoryLimit {
    std::int64_t bytes;
    std::int64_t
        headroom;  // What can still be had before the kernel ends a process. File caches count as free.
};

// The lowest of the machine's and of each control group that the process is in.
// `buffer` should hold a few kilobytes.
std::optional<MemoryLimit> find_memory_limit(std::span<char> buffer);

}  // namespace stepleak::shim

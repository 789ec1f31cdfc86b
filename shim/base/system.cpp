#include "base/system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "base/fixed_text.hpp"

// The linker's names for the two ends of this library.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _end[];

namespace stepleak::shim {
namespace {

struct OwnMapping {
    std::atomic<Address> start;
    std::atomic<std::size_t> size;
};

constinit std::array<OwnMapping, 1024> own_mappings{};
constinit std::atomic<std::size_t> slots_used{0};  // No slot from this one on has ever been taken.
constinit std::atomic<std::size_t> own_bytes{0};
constinit bool keep_mapped = false;

// Finds the slot of `old_start`, which is 0 for a new mapping.
void register_mapping(Address old_start, Address start, std::size_t size) {
    for (OwnMapping& mapping : own_mappings) {
        Address expected = old_start;
        if (mapping.start == expected && mapping.start.compare_exchange_strong(expected, start)) {
            if (start != 0) mapping.size = size;
            const std::size_t count = &mapping - own_mappings.data() + 1;
            for (std::size_t used = slots_used; used < count;) slots_used.compare_exchange_weak(used, count);
            return;
        }
    }
}

Nanoseconds time_of(clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return now.tv_sec * second + now.tv_nsec;
}

using Folder = Text<512>;

// The files of one version of control groups.
struct Hierarchy {
    std::string_view controller;  // As /proc/self/cgroup lists it.
    std::string_view root;
    std::string_view limit;
    std::string_view usage;
    std::array<std::string_view, 2> caches;  // Lines of memory.stat.
};

constexpr std::array<Hierarchy, 2> hierarchies = {{
    {"", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {"memory",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
}};

Folder own_group(std::string_view controller, std::span<char> buffer) {
    Folder group;
    for (std::string_view lines = read_file("/proc/self/cgroup", buffer); !lines.empty();) {
        std::string_view line = take_until(lines, "\n");
        take_until(line, ":");
        if (take_until(line, ":") == controller) return group << line;
    }
    return group;
}

// From the root down. In a container the root is the container's own group, whatever the path says.
template <typename Visit>
void for_each_own_group(std::string_view controller, std::string_view root, std::span<char> buffer,
                        Visit visit) {
    const Folder group = own_group(controller, buffer);
    Folder folder;
    folder << root;
    std::string_view rest = group.view();
    do {
        visit(folder << take_until(rest, "/") << '/');
    } while (!rest.empty());
}

void lower_to_group(const Hierarchy& hierarchy, const Folder& folder, std::int64_t machine_bytes,
                    std::span<char> buffer, MemoryLimit& least) {
    const auto read = [&](std::string_view name) {
        return read_file((Folder(folder) << name).c_str(), buffer);
    };
    const std::int64_t limit = number_after(read(hierarchy.limit), "").value_or(0);
    if (limit <= 0 || limit >= machine_bytes) return;
    std::int64_t used = number_after(read(hierarchy.usage), "").value_or(0);
    const std::string_view statistics = read("memory.stat");
    for (const std::string_view cache : hierarchy.caches) used -= number_after(statistics, cache).value_or(0);
    least = {std::min(least.bytes, limit), std::min(least.headroom, limit - used)};
}

}  // namespace

void* map_pages(std::size_t size) {
    const long start =
        system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start < 0) return nullptr;
    own_bytes += size;
    register_mapping(0, start, size);
    return reinterpret_cast<void*>(start);
}

void* remap_pages(void* start, std::size_t old_size, std::size_t new_size) {
    const long moved = system_call(SYS_mremap, start, old_size, new_size, MREMAP_MAYMOVE);
    if (moved < 0) return nullptr;
    own_bytes += new_size - old_size;
    register_mapping(address_of(start), moved, new_size);
    return reinterpret_cast<void*>(moved);
}

void unmap_pages(void* start, std::size_t size) {
    if (keep_mapped) return;
    register_mapping(address_of(start), 0, 0);
    own_bytes -= size;
    system_call(SYS_munmap, start, size);
}

void prefer_huge_pages(void* start, std::size_t size) {
    if (size >= std::size_t{4} << 20) system_call(SYS_madvise, start, size, MADV_HUGEPAGE);
}

void zero_pages(void* start, std::size_t size) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    const Address first = whole_pages(address_of(start));
    const Address end = page_of(address_of(start) + size);
    if (first >= end || system_call(SYS_mmap, first, end - first, PROT_READ | PROT_WRITE, flags, -1, 0) < 0) {
        std::memset(start, 0, size);
        return;
    }
    std::memset(start, 0, first - address_of(start));
    std::memset(reinterpret_cast<void*>(end), 0, address_of(start) + size - end);
}

std::size_t mapped_bytes() { return own_bytes; }

bool is_shim_memory(Address address) {
    if (address >= address_of(__ehdr_start) && address < address_of(_end)) return true;
    for (const OwnMapping& mapping : std::span(own_mappings).first(slots_used)) {
        const Address start = mapping.start.load(std::memory_order_relaxed);
        if (start != 0 && address - start < mapping.size.load(std::memory_order_relaxed)) return true;
    }
    return false;
}

void keep_pages_mapped(bool keep) { keep_mapped = keep; }

Nanoseconds monotonic_time() { return time_of(CLOCK_MONOTONIC); }

Nanoseconds coarse_time() { return time_of(CLOCK_MONOTONIC_COARSE); }

void sleep_for(Nanoseconds time) {
    timespec left{time / second, time % second};
    system_call(SYS_ppoll, 0, 0, &left, 0, 0);
}

// The kernel adds 0 to the word, atomically, and wakes nobody.
bool is_writable(Address address) {
    std::uint32_t unused = 0;
    return system_call(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address & ~Address{3},
                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5)) != -EFAULT;
}

Nanoseconds wall_time() { return time_of(CLOCK_REALTIME); }

Nanoseconds thread_time() { return time_of(CLOCK_THREAD_CPUTIME_ID); }

bool is_readable(Address address) {
    // The kernel reads the signal set before it rejects the operation, so the call changes nothing.
    constexpr int no_operation = -1;
    return address >= small_page &&
           system_call(SYS_rt_sigprocmask, no_operation, address & ~Address{7}, 0, 8) == -EINVAL;
}

bool copy_checked(void* to, Address from, std::size_t size) {
    if (size == 0) return true;
    // The kernel pins the remote side, and gives a pinned page that is shared since a fork a copy of its own.
    // So the source is the local side.
    const iovec local{reinterpret_cast<void*>(from), size};
    const iovec remote{to, size};
    const long copied = system_call(SYS_process_vm_writev, system_call(SYS_gettid), &local, 1, &remote, 1, 0);
    if (copied != -EPERM && copied != -ENOSYS) return copied == static_cast<long>(size);

    // Some sandboxes refuse that call. This way leaves an instant in which the memory could go.
    if (from + size < from) return false;
    for (Address page = page_of(from); page < from + size; page += page_size()) {
        if (!is_readable(page)) return false;
    }
    std::memcpy(to, local.iov_base, size);
    return true;
}

std::string_view read_file(const char* path, std::span<char> buffer) {
    const long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return {};
    std::size_t size = 0;
    while (size < buffer.size()) {
        const long count = system_call(SYS_read, file, buffer.data() + size, buffer.size() - size);
        if (count == -EINTR) continue;
        if (count <= 0) break;
        size += count;
    }
    system_call(SYS_close, file);
    return {buffer.data(), size};
}

std::string_view read_link(const char* path, std::span<char> buffer) {
    const long size = system_call(SYS_readlinkat, AT_FDCWD, path, buffer.data(), buffer.size());
    return {buffer.data(), static_cast<std::size_t>(std::max(size, 0L))};
}

std::string_view working_directory(std::span<char> buffer) {
    return system_call(SYS_getcwd, buffer.data(), buffer.size()) > 0 ? buffer.data() : "";
}

bool for_each_entry(const char* folder, void (*visit)(const FolderEntry&, void*), void* context) {
    const long file = system_call(SYS_openat, AT_FDCWD, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file < 0) return false;
    alignas(dirent64) std::array<char, 4096> buffer{};
    long size = 0;
    while ((size = system_call(SYS_getdents64, file, buffer.data(), buffer.size())) > 0) {
        for (long at = 0; at < size;) {
            const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
            const std::string_view name = &buffer[at + offsetof(dirent64, d_name)];
            if (name != "." && name != "..") visit({name, entry->d_ino, entry->d_type == DT_DIR}, context);
            at += entry->d_reclen;
        }
    }
    system_call(SYS_close, file);
    return size == 0;
}

std::size_t bytes_not_resident(Address start, std::size_t size) {
    std::array<unsigned char, 4096> pages{};
    std::size_t missing = 0;
    const Address end = page_of(start + size);
    for (Address from = whole_pages(start); from < end; from += pages.size() * page_size()) {
        const std::size_t count = std::min(pages.size(), (end - from) / page_size());
        if (system_call(SYS_mincore, from, count * page_size(), pages.data()) != 0) return 0;
        for (std::size_t page = 0; page < count; ++page) missing += ~pages[page] & 1U;
    }
    return missing * page_size();
}

std::optional<std::int64_t> find_task_limit(std::span<char> buffer) {
    std::optional<std::int64_t> least;
    const auto lower = [&](const Folder& folder) {
        const std::optional limit =
            number_after(read_file((Folder(folder) << "pids.max").c_str(), buffer), "");
        if (limit) least = std::min(*limit, least.value_or(*limit));
    };
    for_each_own_group("", "/sys/fs/cgroup", buffer, lower);
    for_each_own_group("pids", "/sys/fs/cgroup/pids", buffer, lower);
    return least;
}

std::optional<MemoryLimit> find_memory_limit(std::span<char> buffer) {
    const std::string_view machine = read_file("/proc/meminfo", buffer);
    const std::optional total = number_after(machine, "MemTotal:");
    if (!total) return std::nullopt;
    MemoryLimit least{*total, number_after(machine, "MemAvailable:").value_or(*total)};
    for (const Hierarchy& hierarchy : hierarchies) {
        for_each_own_group(hierarchy.controller, hierarchy.root, buffer, [&](const Folder& folder) {
            lower_to_group(hierarchy, folder, *total, buffer, least);
        });
    }
    return least;
}

}  // namespace stepleak::shim

// mmap, munmap, mremap, mprotect and madvise. Only mappings that take memory are counted: anonymous ones and
// those of files in memory. Reserved address space takes none until it is made writable, and the kernel can
// drop the pages of other files.

// With this set, the headers would rename the mmap below to mmap64.
#undef _FILE_OFFSET_BITS

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <type_traits>

#include "base/symbols.hpp"
#include "ledger/ledger.hpp"
#include "recorder/polling.hpp"
#include "sources/heap.hpp"
#include "sources/sources.hpp"

using namespace stepleak::shim;
using stepleak::format::ResourceKind;

namespace {

constinit Next<void*(void*, std::size_t, int, int, int, off_t)> next_mmap("mmap");
constinit Next<int(void*, std::size_t)> next_munmap("munmap");
constinit Next<void*(void*, std::size_t, std::size_t, int, ...)> next_mremap("mremap");
constinit Next<int(void*, std::size_t, int)> next_mprotect("mprotect");
constinit Next<int(void*, std::size_t, int)> next_madvise("madvise");

// With MAP_NORESERVE, a mapping this large is address space that an allocator will use bit by bit.
constexpr std::size_t least_lazy_mapping = std::size_t{16} << 20;

constexpr int keeps_old_range = 4;  // MREMAP_DONTUNMAP, which older headers lack.

// Goes straight to the kernel while the next definition is still being looked up.
template <typename Function, typename... Arguments>
auto forward(Next<Function>& next, long call, Arguments... arguments) {
    using Result = std::invoke_result_t<Function, Arguments...>;
    if (Function* function = next.get()) return function(arguments...);
    const long result = system_call(call, arguments...);
    if (result < 0) errno = static_cast<int>(-result);
    return (Result)std::max(result, -1L);  // NOLINT(*-casting): an integer or a pointer
}

bool takes_memory(int protection, int flags, int file) {
    if (protection == PROT_NONE) return false;
    if ((flags & MAP_ANONYMOUS) != 0) return true;
    struct statfs system{};
    struct stat status{};
    return system_call(SYS_fstatfs, file, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC) &&
           system_call(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode);
}

// An allocator's blocks are counted one by one. It also holds its own locks here, so it must not wait.
bool is_allocator(const void* caller) { return allocator_code.contains(address_of(caller)); }

SiteId forget(void* start, std::size_t size) {
    if (address_of(start) % page_size() != 0) return SiteId::none;  // The call will fail.
    const Inside inside;
    const Locked locked;
    return locked ? remove_mappings(locked, address_of(start), whole_pages(size)) : SiteId::none;
}

// With no site given, it is the caller's.
void record(void* start, std::size_t size, int flags, int file = -1, SiteId site = SiteId::none) {
    const Inside inside;
    if (!inside) return;
    poll_clock(inside);
    const bool is_shared = (flags & MAP_SHARED) != 0;
    const auto resource = is_shared ? ResourceKind::shared_memory : ResourceKind::host_memory;
    if (site == SiteId::none) site = current_site(inside, Pool(built_in_pool("mmap"), resource));
    const Locked locked;
    if (!locked) return;
    const bool is_lazy = (flags & MAP_NORESERVE) != 0 && !is_shared && size >= least_lazy_mapping;
    (is_lazy ? add_lazy_mapping : add_mapping)(locked, site, address_of(start), whole_pages(size));
    if (is_shared && (flags & MAP_ANONYMOUS) == 0) note_mapped_file(locked, file, address_of(start));
}

// As far as they decide how the mapping is counted.
int flags_of(void* start) {
    const Inside inside;
    const Locked locked;
    const Mapping* mapping = locked ? find_mapping(locked, address_of(start)) : nullptr;
    if (mapping == nullptr || mapping->site == SiteId::none) return 0;
    const bool is_shared = sites(locked).pool_of(mapping->site).resource() == ResourceKind::shared_memory;
    return MAP_ANONYMOUS | (is_shared ? MAP_SHARED : 0) | (mapping->is_lazy ? MAP_NORESERVE : 0);
}

void reserve(void* start, std::size_t size) {
    const Inside inside;
    if (const Locked locked; locked) add_mapping(locked, SiteId::none, address_of(start), whole_pages(size));
}

// Compilers and collectors protect pages all the time, so a stack is only taken where memory is gained.
// A collector may also have stopped the thread that holds the lock.
void commit(void* start, std::size_t size) {
    const Inside inside;
    if (!inside) return;
    if (const Locked locked(Wait::briefly); !locked || !has_reservation(locked, address_of(start), size))
        return;
    poll_clock(inside);
    const SiteId site = current_site(inside, Pool(built_in_pool("mmap")));
    if (const Locked locked; locked) commit_mappings(locked, site, address_of(start), whole_pages(size));
}

void decommit(void* start, std::size_t size) {
    const Inside inside;
    if (!inside) return;
    if (const Locked locked(Wait::briefly); locked)
        commit_mappings(locked, SiteId::none, address_of(start), whole_pages(size));
}

}  // namespace

void stepleak::shim::start_mmap_hooks() {
    look_up(next_mmap, next_munmap, next_mremap, next_mprotect, next_madvise);
}

STEPLEAK_EXPORT void* mmap(void* hint, std::size_t size, int protection, int flags, int file,
                           off_t offset) noexcept {
    void* start = forward(next_mmap, SYS_mmap, hint, size, protection, flags, file, offset);
    if (start == MAP_FAILED || is_allocator(__builtin_return_address(0))) return start;
    if (takes_memory(protection, flags, file)) {
        record(start, size, flags, file);
    } else if ((flags & MAP_ANONYMOUS) != 0) {
        reserve(start, size);
    } else if ((flags & MAP_FIXED) != 0) {
        forget(start, size);
    }
    return start;
}

STEPLEAK_EXPORT void* mmap64(void* hint, std::size_t size, int protection, int flags, int file,
                             off_t offset) noexcept __attribute__((alias("mmap")));

STEPLEAK_EXPORT int munmap(void* start, std::size_t size) noexcept {
    if (!is_allocator(__builtin_return_address(0))) forget(start, size);
    return forward(next_munmap, SYS_munmap, start, size);
}

STEPLEAK_EXPORT void* mremap(void* old, std::size_t old_size, std::size_t size, int flags, ...) noexcept {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & (MREMAP_FIXED | keeps_old_range)) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);

    const bool is_watched = !is_allocator(__builtin_return_address(0));
    const int old_flags = is_watched ? flags_of(old) : 0;
    const SiteId old_site = is_watched ? forget(old, old_size) : SiteId::none;
    void* start = forward(next_mremap, SYS_mremap, old, old_size, size, flags, target);
    if (old_site != SiteId::none && (start == MAP_FAILED || (flags & keeps_old_range) != 0)) {
        record(old, old_size, old_flags, -1, old_site);
    }
    if (start == MAP_FAILED || !is_watched) return start;
    if (old_site != SiteId::none) {
        record(start, size, old_flags);
    } else if ((flags & MREMAP_FIXED) != 0) {
        forget(start, size);
    }
    return start;
}

STEPLEAK_EXPORT int mprotect(void* start, std::size_t size, int protection) noexcept {
    const int result = forward(next_mprotect, SYS_mprotect, start, size, protection);
    if (result != 0 || is_allocator(__builtin_return_address(0))) return result;
    if (protection == PROT_NONE) decommit(start, size);
    if ((protection & PROT_WRITE) != 0) commit(start, size);
    return result;
}

STEPLEAK_EXPORT int madvise(void* start, std::size_t size, int advice) noexcept {
    const int result = forward(next_madvise, SYS_madvise, start, size, advice);
    const bool drops_pages = advice == MADV_DONTNEED || advice == MADV_FREE;
    if (result == 0 && drops_pages && !is_allocator(__builtin_return_address(0))) decommit(start, size);
    return result;
}

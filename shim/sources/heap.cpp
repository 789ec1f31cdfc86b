#include "sources/heap.hpp"

#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/new_blocks.hpp"
#include "recorder/sleep.hpp"
#include "sources/sources.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

AddressRange module_of_next(const char* name) {
    return range_of_module_at(address_of(find_next_symbol(name)));
}

// A write would bring in pages that the job may never touch. Those read as zeros, and a scan for pointers
// ends at the first whole one.
void clear_used_pages(char* start, std::size_t size) {
    while (size > 0) {
        const std::size_t part = std::min(size, small_page - address_of(start) % small_page);
        if (start[0] != 0 || std::memcmp(start, start + 1, part - 1) != 0) {
            std::memset(start, 0, part);
        } else if (part == small_page) {
            return;
        }
        start += part;
        size -= part;
    }
}

// The object graph follows pointers between traced blocks, and would take stale ones from a block's last
// use for holders. Of a large block it scans more than the start only where it has found real pointers.
void clear_leftovers(void* block, std::size_t size, std::size_t kept) {
    if (kept >= size || own_python_state() == 0) return;
    char* const fresh = static_cast<char*>(block) + kept;
    if (size < large_block_size) {
        std::memset(fresh, 0, size - kept);
    } else {
        clear_used_pages(fresh, std::min(size - kept, large_block_size));
    }
}

bool trace(const Inside& inside, void* block, std::size_t size, PoolKindId kind, CallerId caller,
           const void* frame) {
    const auto rounded = static_cast<std::size_t>(caller != CallerId{} ? rounded_size_of(block) : 0);
    return trace_host_block(inside, {address_of(block), size, rounded, kind, caller, false}, frame);
}

// An address that is still taken was freed unseen, through a pointer to free() from before the attaching.
bool changes_new_blocks(void* block, int sign) {
    if (!tracking.load(std::memory_order_relaxed)) return false;
    if (sign > 0) return new_blocks.add(address_of(block));
    if (new_blocks.take(address_of(block))) return true;
    earlier_bytes_freed.fetch_add(rounded_size_of(block), std::memory_order_relaxed);
    return false;
}

// While Python's allocator has no hooks, a call from the interpreter's code is taken for that allocator's.
// The exceptions, such as the calls of a library that is linked into it, are learnt while it has them.
bool serves_python_allocator(const void* frame) {
    enum class Use : std::uint8_t { unknown, other, allocator };
    static constinit std::array<Relaxed<Use>, 4096> uses{};
    const Address caller = return_address_in(address_of(frame) + word_size);
    if (!interpreter_code.contains(caller)) return this_thread.in_python_allocator;
    Relaxed<Use>& use = uses[mix(0, caller) % uses.size()];
    if (hooks_are_out.load(std::memory_order_relaxed)) return use.get() != Use::other;
    if (use.get() != Use::allocator && is_python_running())
        use.set(this_thread.in_python_allocator ? Use::allocator : Use::other);
    return this_thread.in_python_allocator;
}

// Python's realloc jumps to the C library's, so the return address is that of its own caller.
PoolKindId pool_for(const void* frame, SiteId before) {
    bool is_pythons = serves_python_allocator(frame);
    if (before != SiteId::none && hooks_are_out.load(std::memory_order_relaxed)) {
        if (const Locked locked; locked)
            is_pythons = sites(locked).pool_of(before).kind == built_in_pool("python");
    }
    return is_pythons ? built_in_pool("python") : built_in_pool("heap");
}

// `before` is the site of a block that this one replaces in a sleep.
[[gnu::always_inline]] inline void* note_block(void* block, std::size_t size, std::size_t kept,
                                               const void* frame, SiteId before) {
    if (block == nullptr) return nullptr;
    if (const Inside inside; inside) {
        const bool is_large = size >= large_block_size;
        // A poll may bring the hooks back.
        const PoolKindId kind = pool_for(frame, before);
        poll_clock_now_and_then(inside);
        if (is_large) poll_clock(inside);
        const CallerId caller = is_large || options.exact ? CallerId{} : heap_caller_of(frame, size);
        if ((is_large || before != SiteId::none || callers.is_traced(caller)) &&
            trace(inside, block, size, kind, caller, frame)) {
            clear_leftovers(block, size, kept);
            if (is_large) wake_at_new_site(inside);
            return block;
        }
    }
    return count_as_untraced(block, 1);
}

}  // namespace

bool identify_allocator() {
    // An interposer that only watches malloc leaves free to the allocator.
    allocator_code = module_of_next("free");
    if (allocator_code.contains(address_of(gnu_get_libc_version()))) {
        allocator_block_size = nullptr;
        allocator_code = {};
        counts_slowly = is_attached;
        find_heap_statistics();
        return true;
    }
    void* block_size = find_next_symbol("malloc_usable_size");
    if (!allocator_code.contains(address_of(block_size))) return false;
    allocator_block_size = reinterpret_cast<BlockSize>(block_size);
    return true;
}

void* count_as_untraced(void* block, int sign) {
    if (is_attached && !changes_new_blocks(block, sign)) return block;
    if (ThreadRecord* record = claim_thread_record())
        count_untraced(*record, sign * rounded_size_of(block), sign);
    return block;
}

void* note_allocation_slowly(void* block, std::size_t size, std::size_t kept, const void* frame) {
    return note_block(block, size, kept, frame, SiteId::none);
}

void* note_regrown_block(void* block, std::size_t size, std::size_t kept, const void* frame, SiteId before) {
    if (this_thread.record != nullptr) this_thread.record->allocations.add(1);
    return note_block(block, size, kept, frame, misses_small_blocks() ? before : SiteId::none);
}

void* note_tensor_allocation(void* block, std::size_t size, const void* frame) {
    if (const Inside inside; inside) {
        poll_clock(inside);
        if (trace(inside, block, size, built_in_pool("cpu_tensor"), CallerId{}, frame)) return block;
    }
    return count_as_untraced(block, 1);
}

std::optional<Block> note_release(void* block) {
    if (block == nullptr) return std::nullopt;
    if (host_blocks.may_have(address_of(block))) {
        const std::int64_t rounded_size = rounded_size_of(block);  // It may take the allocator's lock.
        if (const Locked locked; locked) {
            const std::optional<Block> traced =
                untrace_host_block(locked, address_of(block), rounded_size, false);
            if (traced) return traced;
        }
    }
    count_as_untraced(block, -1);
    return std::nullopt;
}

void undo_release(void* block, const std::optional<Block>& traced) {
    const std::int64_t rounded_size = rounded_size_of(block);
    if (!traced) {
        count_as_untraced(block, 1);
    } else if (const Locked locked; locked) {
        retrace_host_block(locked, address_of(block), rounded_size, *traced);
    }
}

}  // namespace stepleak::shim

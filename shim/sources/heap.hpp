// What the hooks on malloc and on operator new do with a block. The paths of untraced blocks are inline,
// take no lock and write only to the thread's own record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/guards.hpp"
#include "ledger/host.hpp"
#include "recorder/polling.hpp"
#include "recorder/recorder.hpp"
#include "stacks/modules.hpp"
#include "stacks/python_stack.hpp"

namespace stepleak::shim {

// malloc_usable_size of the job's allocator. Null for the C library's, whose headers are read in place.
using BlockSize = std::size_t (*)(void*);
inline constinit BlockSize allocator_block_size = [](void*) { return std::size_t{0}; };

// False where the hooks may count a block by its header, with no more ado.
inline constinit bool counts_slowly = true;

// Tells the allocator's own mappings from the job's.
inline constinit AddressRange allocator_code;

// Finds out which allocator serves the job. False if it cannot tell the size of a block: then every
// block has to be traced.
bool identify_allocator();

inline std::int64_t size_in_header(void* block) { return load<std::int64_t>(address_of(block) - 8) & ~7L; }

inline std::int64_t rounded_size_of(void* block) {
    return allocator_block_size != nullptr ? static_cast<std::int64_t>(allocator_block_size(block))
                                           : size_in_header(block);
}

[[gnu::always_inline]] inline void count_untraced(ThreadRecord& record, std::int64_t bytes, int blocks) {
    record.untraced_bytes.add(bytes);
    record.untraced_blocks.add(blocks);
}

// `kept` bytes at the start of the block hold data already.
void* note_allocation_slowly(void* block, std::size_t size, std::size_t kept, const void* frame);
// For a block that realloc has made of a traced one. A buffer that grows keeps its site while the hooks
// sleep.
void* note_regrown_block(void* block, std::size_t size, std::size_t kept, const void* frame, SiteId before);
// Returns `block`. `sign` is 1 as it comes and -1 as it goes.
void* count_as_untraced(void* block, int sign);
void undo_release(void* block, const std::optional<Block>& traced);

// Asking the interpreter for another thread's state would cost more than all the rest.
[[gnu::always_inline]] inline CallerId heap_caller_of(const void* frame, std::size_t size) {
    return caller_of(hash_of_call(frame), size, python_position_hint(this_thread.main_python_state));
}

// It must be inlined into the hook itself, whose caller is where the stack starts.
[[gnu::always_inline]] inline void* note_allocation(void* block, std::size_t size, std::size_t kept = 0) {
    const void* frame = __builtin_frame_address(0);
    ThreadRecord* record = this_thread.record;
    if (block == nullptr || record == nullptr || record->allocations.add(1) % allocations_per_poll == 0 ||
        size >= large_block_size || (callers.traces_any() && callers.is_traced(heap_caller_of(frame, size))))
        [[unlikely]] {
        return after_call(note_allocation_slowly(block, size, kept, frame));
    }
    if (counts_slowly) [[unlikely]]
        return count_as_untraced(block, 1);
    count_untraced(*record, size_in_header(block), 1);
    return block;
}

// Call one of these before the block is freed, while no other thread can get its address. The first calls
// no function, and gives false if the block needs the second.
[[gnu::always_inline]] inline bool note_release_quickly(void* block) {
    ThreadRecord* record = this_thread.record;
    if (block == nullptr) return true;
    if (record == nullptr || counts_slowly || host_blocks.may_have(address_of(block))) [[unlikely]] {
        return false;
    }
    count_untraced(*record, -size_in_header(block), -1);
    return true;
}
std::optional<Block> note_release(void* block);

// A tensor of any size is traced.
void* note_tensor_allocation(void* block, std::size_t size, const void* frame);

}  // namespace stepleak::shim

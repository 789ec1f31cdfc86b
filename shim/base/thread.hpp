// What the shim knows of each thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/containers.hpp"

namespace stepleak::shim {

// The stacks folder gives these out.
enum class StackId : std::uint32_t { none };

// The part that other threads read. It outlives its thread, counters included, and passes to a later
// one. So nothing has to run at thread exit, where the job's destructors still allocate.
struct alignas(128) ThreadRecord {
    Relaxed<std::int64_t> untraced_bytes{};
    Relaxed<std::int64_t> untraced_blocks{};
    Relaxed<std::int64_t> allocations{};   // Stands still while the thread waits.
    std::atomic<Address> python_state{0};  // As last seen; it may have been freed since.
    std::atomic<bool> reads_python{false};
    void* stack = nullptr;                // The memory in which its native stack is unwound.
    std::atomic<std::uint64_t> owner{0};  // Process id and thread id.
    ThreadRecord* next = nullptr;
};

// The thread-local part. It is small, since it comes out of every thread's stack.
struct ThreadState {
    ThreadRecord* record = nullptr;
    Address main_python_state = 0;  // Only on the interpreter's main thread, where it cannot dangle.
    void* stack = nullptr;
    std::int64_t last_poll = 0;           // When it last looked at the clock,
    std::int64_t poll_gap = 1;            // and after how many allocations.
    void* block_being_deleted = nullptr;  // operator delete has noted it, and may now call free.
    StackId origin = StackId::none;       // The Python stack that started this thread.
    std::uint16_t last_cached_site = 0;
    bool in_python_allocator = false;  // What malloc gives meanwhile belongs to Python's pool.
    bool expects_tensor = false;       // PyTorch's CPU allocator is about to call posix_memalign.
    bool runs_backward = false;        // A thread of PyTorch's autograd engine.
    bool in_watched_call = false;      // Of a function that a framework has compiled.
    bool inside = false;
    bool holds_lock = false;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

// The calling thread's record, claimed on first use. Null if there is no memory for one.
ThreadRecord* claim_new_thread_record();
inline ThreadRecord* claim_thread_record() {
    return this_thread.record != nullptr ? this_thread.record : claim_new_thread_record();
}

// Combines the depth of the stack at a hook's frame with the address that the hook returns to. The depth is
// measured from the thread's control block, so that it is the same on all threads but the first.
inline std::uint64_t hash_of_call(const void* frame, Address return_address) {
    const Address depth = address_of(__builtin_thread_pointer()) - address_of(frame);
    return (depth << 32) + return_address * 64;
}
inline std::uint64_t hash_of_call(const void* frame) {
    return hash_of_call(frame, return_address_in(address_of(frame) + word_size));
}

// Another such hash, for the function that this is inlined into. It needs no frame, and a tail call leaves it
// the same.
[[gnu::always_inline]] inline std::uint64_t hash_of_own_call() {
    return hash_of_call(__builtin_dwarf_cfa(), address_of(__builtin_return_address(0)));
}

// The list of all records, which only grows.
ThreadRecord* first_thread_record();

void reset_thread_records_after_fork();

}  // namespace stepleak::shim

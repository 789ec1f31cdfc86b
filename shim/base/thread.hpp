// What the shim knows of each thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/system.hpp"

namespace stepleak::shim {

// A counter that one thread writes and any may read. Adding costs no more than on a plain integer.
class OwnedCounter {
public:
    std::int64_t add(std::int64_t amount) {
        const std::int64_t sum = get() + amount;
        value_.store(sum, std::memory_order_relaxed);
        return sum;
    }
    [[nodiscard]] std::int64_t get() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::int64_t> value_{0};
};

class NativeStack;
enum class StackId : std::uint32_t { none };

// The part that other threads read. It outlives its thread, counters included, and passes to a later
// one. So nothing has to run at thread exit, where the job's destructors still allocate.
struct alignas(128) ThreadRecord {
    OwnedCounter untraced_bytes;
    OwnedCounter untraced_blocks;
    OwnedCounter allocations;                     // Stands still while the thread waits.
    std::atomic<std::uintptr_t> python_state{0};  // As last seen; it may have been freed since.
    std::atomic<bool> reads_python{false};
    NativeStack* stack = nullptr;
    std::atomic<std::uint64_t> owner{0};  // Process id and thread id.
    ThreadRecord* next = nullptr;
};

// The thread-local part. It is small, since it comes out of every thread's stack.
struct ThreadState {
    ThreadRecord* record = nullptr;
    std::uintptr_t main_python_state = 0;  // Only on the interpreter's main thread, where it cannot dangle.
    NativeStack* stack = nullptr;
    std::int64_t last_poll = 0;           // When it last looked at the clock,
    std::int64_t poll_gap = 1;            // and after how many allocations.
    void* block_being_deleted = nullptr;  // operator delete has noted it, and may now call free.
    StackId origin = StackId::none;       // The Python stack that started this thread.
    std::uint16_t last_cached_site = 0;
    bool in_python_allocator = false;  // What malloc gives meanwhile belongs to Python's pool.
    bool expects_tensor = false;       // PyTorch's CPU allocator is about to call posix_memalign.
    bool runs_backward = false;        // A thread of PyTorch's autograd engine.
    bool inside = false;
    bool holds_lock = false;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

// The calling thread's record, claimed on first use. Null if there is no memory for one.
ThreadRecord* claim_new_thread_record();
inline ThreadRecord* claim_thread_record() {
    return this_thread.record != nullptr ? this_thread.record : claim_new_thread_record();
}

// A number for the size of the stack above a hook's frame, and for the address that the hook returns to.
// Counted from the thread's own data, a size is the same on all threads but the first.
inline std::uint64_t place_of(const void* frame) {
    const std::uintptr_t depth = address_of(__builtin_thread_pointer()) - address_of(frame);
    return (depth << 32) + load<std::uintptr_t>(address_of(frame) + 8) * 64;
}

// The list of all records, which only grows.
ThreadRecord* first_thread_record();

void reset_thread_records_after_fork();

}  // namespace stepleak::shim

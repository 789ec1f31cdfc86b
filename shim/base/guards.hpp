// What keeps the shim from harming the job: two guards, and a way to stop tracking after a failure.
// A function that needs a guard takes it as an argument.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <string_view>

#include "base/thread.hpp"

namespace stepleak::shim {

// False before start-up has ended, after a failure, and once the recording has ended.
inline constinit std::atomic<bool> tracking{false};

// The shim was loaded into a running process, and not ahead of its libraries. So it has not seen all blocks
// come, no library binds to it, and it may record several times.
inline constinit bool is_attached = false;

// Marks this thread as running the shim's code, and restores errno afterwards. What the thread
// allocates meanwhile is counted but gets no site. False if the thread was inside already or tracking
// is off: a hook then only forwards its call.
//
// No exception may pass through it, since the shim has no clean-up code: end it before calling the job.
class Inside {
public:
    Inside() : entered_(!this_thread.inside && tracking.load(std::memory_order_acquire)) {
        if (!entered_) return;
        this_thread.inside = true;
        saved_errno_ = errno;
    }
    ~Inside() {
        if (!entered_) return;
        errno = saved_errno_;
        this_thread.inside = false;
    }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    explicit operator bool() const { return entered_; }

private:
    bool entered_;
    int saved_errno_ = 0;
};

// Waiting threads poll this at growing intervals, so that unlocking is a plain store. The delay also lets
// the holder's next few allocations find the tables in its own cache.
alignas(64) inline constinit std::atomic<bool> is_locked{false};

// `briefly` is for a hook that would rather miss an event than wait for a holder that has been stopped.
enum class Wait : std::uint8_t { fully, briefly };

// Holds the shim's one lock, which guards all its tables. False if this thread
// holds it already (in a signal handler, say) or tracking is off.
//
// It is the innermost lock of the process: while it is held, never take the GIL or the loader's lock
// (dlsym, dladdr), and call nothing of the job's that can block. It is not held across fork, where the C
// library takes locks under which other threads allocate; a child drops its tables instead.
class Locked {
public:
    explicit Locked(Wait wait = Wait::fully)
        : held_(!this_thread.holds_lock && tracking.load(std::memory_order_relaxed)) {
        if (!held_) return;
        this_thread.holds_lock = true;  // First, so that a signal handler never waits for its own thread.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        held_ = try_lock() || wait_for_lock(wait);
        this_thread.holds_lock = held_;
    }
    ~Locked() {
        if (!held_) return;
        is_locked.store(false, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        this_thread.holds_lock = false;
    }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    explicit operator bool() const { return held_; }

private:
    static bool try_lock() { return !is_locked.exchange(true, std::memory_order_acquire); }
    static bool wait_for_lock(Wait wait);

    bool held_;
};

// Makes the lock this process's own, at start-up or in a forked child. True if a thread held it at the fork.
bool reset_lock();

// False in a child that shares or copied the tables and has not dropped them: after vfork or a raw clone.
bool owns_tables();

// Runs `work` on a stack of the shim's own, since the job's may be nearly used up.
void run_on_side_stack(const Locked&, void (*work)(void*), void* context);

template <typename Work>
void run_on_side_stack(const Locked& locked, Work work) {
    run_on_side_stack(locked, [](void* context) { (*static_cast<Work*>(context))(); }, &work);
}

// Notes which file standard error is, so that no message lands in one that the job opens in its place.
void remember_standard_error();

// Prints one line to standard error, and raises no signal if that fails.
void warn(std::string_view message);

// Turns tracking off and says why, once: on standard error, and in the dump.
void stop_tracking(std::string_view cause_and_remedy);
void stop_for_lack_of_memory();

// The dump sets this. It must use neither the lock nor new memory.
inline void (*record_reason_for_stopping)(std::string_view cause_and_remedy) = nullptr;

}  // namespace stepleak::shim

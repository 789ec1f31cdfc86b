// The two guards of the shim. A function that needs one takes it as an argument.
#pragma once

#include <atomic>
#include <cerrno>

#include "base/thread.hpp"

namespace stepleak::shim {

// False before start-up has ended, and for good after a failure.
inline constinit std::atomic<bool> tracking{false};

// Marks this thread as running the shim's code, and restores errno afterwards. What the thread
// allocates meanwhile is counted but gets no site. False if the thread was inside already or tracking
// is off: a hook then only forwards its call.
//
// No exception may pass through it, since the shim has no clean-up code: end it before calling the job.
class Inside {
public:
    Inside() : entered_(!this_thread.inside && tracking.load(std::memory_order_relaxed)) {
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

// Holds the shim's one lock, which guards all its tables. False if this thread
// holds it already (in a signal handler, say) or tracking is off.
//
// It is the innermost lock of the process: while it is held, never take the GIL or the loader's lock
// (dlsym, dladdr), and call nothing of the job's that can block. It is not held across fork, where the C
// library takes locks under which other threads allocate; a child drops its tables instead.
class Locked {
public:
    Locked();
    ~Locked();
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    explicit operator bool() const { return held_; }

private:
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

}  // namespace stepleak::shim

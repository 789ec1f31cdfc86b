// The two guards of the shim. A function that needs one takes it as an argument.
#pragma once

namespace stepleak::shim {

// Marks this thread as running the shim's code, and restores errno afterwards. What the thread
// allocates meanwhile is counted but gets no site. False if the thread was inside already or tracking
// is off: a hook then only forwards its call.
//
// No exception may pass through it, since the shim has no clean-up code: end it before calling the job.
class Inside {
public:
    Inside();
    ~Inside();
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    explicit operator bool() const { return entered_; }

private:
    bool entered_;
    int saved_errno_ = 0;
};

// Holds the shim's one lock, which guards all its tables and is held across fork. False if this thread
// holds it already (in a signal handler, say) or tracking is off.
//
// It is the innermost lock of the process: while it is held, never take the GIL or the loader's lock
// (dlsym, dladdr), and call nothing of the job's that can block.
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

}  // namespace stepleak::shim

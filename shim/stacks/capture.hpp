// The calling thread's Python and native frames, merged into one stack.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "python/frames.hpp"
#include "stacks/native_stack.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

// Takes a hash of the stack at once, and names its frames only if that hash turns out to be new. It
// stays valid while the thread stays inside the shim and captures no other.
class Capture {
public:
    // `frame` is __builtin_frame_address(0) of a function that is still running. Call it without the lock.
    Capture(const Inside&, const void* frame);

    [[nodiscard]] std::uint64_t hash() const { return hash_; }
    [[nodiscard]] StackId intern(const Locked&) const;

private:
    NativeStack* native_;
    OwnPythonState python_state_;
    StackId outer_ = StackId::none;  // Another thread's frames.
    std::uint64_t hash_ = 0;
};

// What a new thread inherits from the one that starts it.
struct Lineage {
    StackId origin = StackId::none;
    bool runs_backward = false;
};

Lineage lineage_for_new_thread(const Inside&);

}  // namespace stepleak::shim

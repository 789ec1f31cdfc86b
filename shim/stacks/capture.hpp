// The calling thread's Python and native frames, merged into one stack.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "stacks/native_stack.hpp"
#include "stacks/python_stack.hpp"
#include "stacks/stack_table.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {

// For a thread of the autograd engine: the Python stack of the thread that waits for it.
StackId stack_of_waiter();

// Looks at the stack in three stages, each slower and rarer than the last: an outline, a hash of all its
// frames, and their names. It stays valid while the thread stays inside the shim and captures no other.
class Capture {
public:
    // `frame` is __builtin_frame_address(0) of a function that is still running. Call it without the lock.
    Capture(const Inside& /*inside*/, const void* frame) : frame_(frame), native_(own_native_stack()) {
        if (native_ == nullptr) return;
        const Address state = python_state_.get();
        const std::uint64_t python = state != 0 ? outline_own_python_stack(state) : 0;
        outer_ = this_thread.runs_backward ? stack_of_waiter() : this_thread.origin;
        if (python != 0 && !this_thread.runs_backward)
            this_thread.record->python_state.store(state, std::memory_order_relaxed);
        const std::uint64_t generation = rule_cache::generation.load(std::memory_order_relaxed);
        outline_ = mix(python + (generation << 32) + static_cast<std::uint32_t>(outer_), hash_of_call(frame));
    }

    // A hash of all but the native frames, of which it knows only the innermost and their total size.
    [[nodiscard]] std::uint64_t outline() const { return outline_; }

    // Gives a hash of the whole stack. Call it without the lock, and before intern().
    [[nodiscard]] std::uint64_t unwind();
    [[nodiscard]] StackId intern(const Locked&) const;

    [[nodiscard]] const void* frame() const { return frame_; }
    [[nodiscard]] const NativeStack* native() const { return native_; }

private:
    const void* frame_;
    NativeStack* native_;
    OwnPythonState python_state_;
    StackId outer_ = StackId::none;  // Another thread's frames.
    std::uint64_t outline_ = 0;
};

// What a new thread inherits from the one that starts it.
struct ThreadOrigin {
    StackId stack = StackId::none;
    bool runs_backward = false;
};

ThreadOrigin origin_of_new_thread(const Inside&);

}  // namespace stepleak::shim

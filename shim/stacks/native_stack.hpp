#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/thread.hpp"
#include "stacks/modules.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

// One thread's native stack, as it was last unwound. All zero is its empty state.
//
// An update unwinds only until it meets a frame of the previous stack, and then checks that each return
// address outside that frame is still in its place. Those loads do not depend on each other, so they
// cost a fraction of unwinding. It reads only pages that it has seen to be readable, so wrong unwind
// tables give a wrong stack and no fault.
class NativeStack {
public:
    static constexpr std::size_t max_depth = 480;

    struct Entry {
        std::uintptr_t sp;  // The function's stack pointer at its call, just above the return address.
        std::uintptr_t return_address;
    };

    // `frame` is __builtin_frame_address(0) of a function that is still running.
    void update(const void* frame);

    // Both count from the outermost frame.
    [[nodiscard]] std::span<const Entry> entries() const { return {entries_.data(), depth_}; }
    [[nodiscard]] FrameId frame_at(std::size_t depth) const { return frames_[depth]; }

    [[nodiscard]] std::uint64_t hash() const { return hashes_[depth_]; }
    [[nodiscard]] bool is_cut_short() const { return depth_ == max_depth; }

    // How far up from a frame the stack is known to go. 0 on another stack than the last update's, since
    // fibers may have neighbouring ones and free them.
    [[nodiscard]] std::size_t bytes_above(const void* frame) const {
        return extent_.contains(address_of(frame)) ? extent_.end - address_of(frame) : 0;
    }

    void forget();

private:
    struct Registers;

    struct Fresh {
        Entry entry;
        FrameId frame;
    };

    bool step(Registers& registers, FrameId& frame);
    [[nodiscard]] std::size_t innermost_changed_frame(std::size_t depth) const;
    void enter_stack_at(std::uintptr_t sp);
    bool can_read(std::uintptr_t address) { return readable_.contains(address) || extend_to(address); }
    bool extend_to(std::uintptr_t address);

    AddressRange readable_;
    AddressRange extent_;  // From the innermost frame seen on the present stack to its outermost.
    std::size_t depth_;
    std::uint32_t generation_;
    std::array<Entry, max_depth> entries_;
    std::array<FrameId, max_depth> frames_;
    std::array<std::uint64_t, max_depth + 1> hashes_;  // Of the frames outside each depth.
    std::array<Fresh, max_depth> fresh_;
};

// The calling thread's, or null if there is no memory for it.
NativeStack* claim_native_stack();
inline NativeStack* own_native_stack() {
    return this_thread.stack != nullptr ? this_thread.stack : claim_native_stack();
}

}  // namespace stepleak::shim

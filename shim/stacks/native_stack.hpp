#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/thread.hpp"
#include "stacks/modules.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

// One thread's native stack, as it was last unwound.
//
// An update unwinds only until it meets a frame of the previous stack, and then checks that each return
// address outside that frame is still in its place. Those loads do not depend on each other, so they
// cost a fraction of unwinding. It reads only pages that it has seen to be readable, so wrong unwind
// tables give a wrong stack and no fault.
//
// A fiber's stack may be freed or cut up at any time, so nothing that was learned of one is used again.
class NativeStack {
public:
    static constexpr std::size_t max_depth = 480;

    using Entry = ActiveCall;

    // `frame` is __builtin_frame_address(0) of a function that is still running.
    void update(const void* frame);

    // Both count from the outermost frame.
    [[nodiscard]] std::span<const Entry> entries() const { return {entries_.data(), depth_}; }
    [[nodiscard]] FrameId frame_at(std::size_t depth) const { return frames_[depth]; }

    [[nodiscard]] std::uint64_t hash() const { return hashes_[depth_]; }
    [[nodiscard]] bool is_cut_short() const { return depth_ == max_depth; }

    // Whether the outermost frame is the return from a signal handler.
    [[nodiscard]] bool ends_at_signal() const;

    // How much can be read above a frame. 0 unless it is known to lie on the thread's own stack.
    [[nodiscard]] std::size_t bytes_above(const void* frame) const {
        return own_.contains(address_of(frame)) ? own_.end - address_of(frame) : 0;
    }

    // Forgets the thread that used this object before.
    void start_on_this_thread();

private:
    struct Fresh {
        Entry entry;
        FrameId frame;
    };

    bool step(Registers& registers, FrameId& frame);
    [[nodiscard]] std::size_t innermost_changed_frame(std::size_t depth) const;
    void enter_stack_at(Address sp);
    bool can_read(Address address) { return readable_.contains(address) || extend_to(address); }
    bool extend_to(Address address);

    AddressRange readable_;
    AddressRange own_;  // As much of the thread's own stack as it has been seen to use.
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
    return this_thread.stack != nullptr ? static_cast<NativeStack*>(this_thread.stack) : claim_native_stack();
}

}  // namespace stepleak::shim

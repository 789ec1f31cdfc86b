#include "stacks/capture.hpp"

#include <array>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"

namespace stepleak::shim {
namespace {

// A stack has the native and Python frames of its thread, the Python frames of another, and markers.
static_assert(NativeStack::max_depth + 2 * (max_python_depth + 2) <= format::max_stack_depth);
constinit std::array<FrameId, format::max_stack_depth> merged{};

// The thread that waits for this one's backward pass. Its stack is read again once it has allocated.
struct Waiter {
    const ThreadRecord* record;
    std::int64_t allocations;
    StackId stack;
    Nanoseconds last_search;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Waiter waiter{};

bool is_in_autograd(const Locked& locked, std::span<const PythonFrame> frames) {
    return !frames.empty() && contains(python_file_of(locked, frames.front().frame), "torch/autograd/");
}

StackId intern_behind_marker(const Locked& locked, FrameKind marker, std::span<const PythonFrame> frames) {
    std::size_t count = 0;
    merged[count++] = intern_frame(locked, {marker});
    for (const PythonFrame& python : frames) merged[count++] = python.frame;
    return intern_stack(locked, StackId::none, {merged.data(), count});
}

bool adopt_as_waiter(const Locked& locked, const ThreadRecord& record) {
    const Address state = record.python_state.load(std::memory_order_relaxed);
    if (state == 0 || &record == this_thread.record) return false;
    const std::int64_t allocations = record.allocations.get();
    const std::span frames = read_python_stack(locked, state, Whose::other_thread);
    if (!is_in_autograd(locked, frames)) return false;
    waiter = {&record, allocations, intern_behind_marker(locked, FrameKind::waited_for_by, frames), 0};
    return true;
}

}  // namespace

StackId stack_of_waiter() {
    if (waiter.record != nullptr && waiter.record->allocations.get() == waiter.allocations)
        return waiter.stack;
    const Nanoseconds now = coarse_time();
    if (now == waiter.last_search || get_python_state == nullptr) return StackId::none;
    const Locked locked;
    if (!locked) return StackId::none;
    if (waiter.record != nullptr && adopt_as_waiter(locked, *waiter.record)) return waiter.stack;
    for (const ThreadRecord* record = first_thread_record(); record != nullptr; record = record->next) {
        if (adopt_as_waiter(locked, *record)) return waiter.stack;
    }
    waiter = {nullptr, 0, StackId::none, now};
    return StackId::none;
}

std::uint64_t Capture::unwind() {
    if (native_ == nullptr) return 0;
    native_->update(frame_);
    const std::uint64_t python = python_state_.get() != 0 ? hash_own_python_stack(python_state_.get()) : 0;
    return mix(native_->hash() + static_cast<std::uint32_t>(outer_), python);
}

StackId Capture::intern(const Locked& locked) const {
    if (native_ == nullptr) return StackId::none;
    const std::span entries = native_->entries();
    std::size_t native_left = entries.size();
    std::size_t count = 0;
    const auto add_native_frames_below = [&](Address address) {
        while (native_left > 0 && entries[native_left - 1].sp <= address) {
            merged[count++] = native_->frame_at(--native_left);
        }
    };
    if (python_state_.get() != 0) {
        for (const PythonFrame& python : read_python_stack(locked, python_state_.get(), Whose::own)) {
            add_native_frames_below(python.loop);
            merged[count++] = python.frame;
        }
    }
    add_native_frames_below(UINTPTR_MAX);
    if (native_->is_cut_short()) merged[count++] = intern_frame(locked, {FrameKind::omitted});
    const StackId stack = intern_stack(locked, outer_, {merged.data(), count});
    if (stack != StackId::none) return stack;

    // Every frame was hidden, and no stack at all would mean that the block was not traced.
    merged[0] = intern_frame(locked, {FrameKind::omitted});
    return intern_stack(locked, StackId::none, {merged.data(), 1});
}

ThreadOrigin origin_of_new_thread(const Inside& /*inside*/) {
    const OwnPythonState state;
    const Locked locked;
    if (state.get() == 0 || !locked) return {this_thread.origin, false};
    const std::span frames = read_python_stack(locked, state.get(), Whose::own);
    if (frames.empty()) return {this_thread.origin, false};
    // The engine starts its threads in the first backward pass.
    if (is_in_autograd(locked, frames)) return {StackId::none, true};
    return {intern_behind_marker(locked, FrameKind::started_by, frames), false};
}

}  // namespace stepleak::shim

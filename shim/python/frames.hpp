// Python stacks, read without the GIL and without calling the interpreter.
//
// A thread's own frames cannot change while it is in a hook, and they keep their code objects alive, so
// plain reads are safe. Another thread's are read through the kernel.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "base/guards.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
#include "python/layout.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

inline constexpr std::size_t max_python_depth = 250;

inline constinit PythonLayout python_layout{};

// PyGILState_GetThisThreadState, while frames may be read.
inline constinit std::atomic<void* (*)()> get_python_state{nullptr};

// The calling thread's PyThreadState, or 0.
inline std::uintptr_t own_python_state() {
    if (this_thread.main_python_state != 0) [[likely]]
        return this_thread.main_python_state;
    const auto get = get_python_state.load(std::memory_order_relaxed);
    return get != nullptr ? address_of(get()) : 0;
}

// The same for a thread that may lack the GIL. Shutdown frees the states of daemon threads that are still
// running, so it waits until none of these is left.
class OwnPythonState {
public:
    OwnPythonState() : state_(this_thread.main_python_state) {
        if (state_ != 0 || get_python_state.load(std::memory_order_relaxed) == nullptr) return;
        record_ = claim_thread_record();
        if (record_ == nullptr) return;
        record_->reads_python = true;
        const auto get = get_python_state.load();
        state_ = get != nullptr ? address_of(get()) : 0;
    }
    ~OwnPythonState() {
        if (record_ != nullptr) record_->reads_python.store(false, std::memory_order_release);
    }
    OwnPythonState(const OwnPythonState&) = delete;
    OwnPythonState& operator=(const OwnPythonState&) = delete;

    [[nodiscard]] std::uintptr_t get() const { return state_; }

private:
    std::uintptr_t state_;
    ThreadRecord* record_ = nullptr;
};

inline std::uintptr_t innermost_python_frame(std::uintptr_t state) {
    const auto pointer = load<std::uintptr_t>(state + python_layout.state_frame);
    if (!python_layout.frame_is_in_loop_record || pointer == 0) [[unlikely]]
        return pointer;
    return load<std::uintptr_t>(pointer + python_layout.record_frame);
}

// A number that tells the bytecode instructions of the calling thread apart, as far as one field can.
inline std::uint32_t python_position_hint(std::uintptr_t state) {
    if (state == 0) [[unlikely]]
        return 0;
    const std::uintptr_t frame = innermost_python_frame(state);
    if (frame == 0) [[unlikely]]
        return 0;
    return load<std::uint32_t>(frame + python_layout.frame_position);
}

// Frames are known by the address of their code object, and a new object may get the address of a dead
// one. This number tells the two apart: the allocator's hook raises it at each death. Some addresses share
// one, which only costs a fresh look at their frames.
inline std::atomic<std::uint32_t>& generation_of_code(std::uintptr_t code) {
    static constinit std::array<std::atomic<std::uint32_t>, std::size_t{1} << 15> generations{};
    return generations[(code >> 7) % generations.size()];
}

inline constinit std::atomic<std::uint64_t> deaths_of_code{0};

inline void note_death_of_code(std::uintptr_t code) {
    ++generation_of_code(code);
    ++deaths_of_code;
}

// Hashes of the calling thread's frames; 0 if it has none. The second reads nothing but the frames, and so
// has to change whenever any code object dies.
std::uint64_t hash_own_python_stack(std::uintptr_t state);
inline std::uint64_t outline_own_python_stack(std::uintptr_t state) {
    std::uintptr_t frame = innermost_python_frame(state);
    if (frame == 0) return 0;
    const PythonLayout layout = python_layout;
    std::uint64_t hash = deaths_of_code.load(std::memory_order_relaxed);
    for (std::size_t depth = 0; frame != 0 && depth < max_python_depth; ++depth) {
        const std::uint64_t position = load<std::uint32_t>(frame + layout.frame_position);
        hash = std::rotl(hash * golden_ratio, 29) + load<std::uintptr_t>(frame + layout.frame_code) +
               (position << 32);
        frame = load<std::uintptr_t>(frame + layout.frame_previous);
    }
    return mix(0, hash) | 1;
}

struct PythonFrame {
    FrameId frame;
    std::uintptr_t loop;  // An address in the C frame of the interpreter loop that runs it.
};

enum class Whose : std::uint8_t { own, other_thread };

// Innermost first, and valid until the next call. Empty if another thread's frames could not be read.
std::span<const PythonFrame> read_python_stack(const Locked&, std::uintptr_t state, Whose whose);

inline std::string_view python_file_of(const Locked& locked, FrameId frame) {
    return string_of(locked, static_cast<StringId>(frame_of(locked, frame).b));
}

// Whether the calling thread is running a module's code on behalf of an import statement.
bool is_importing(const Locked&);

void reset_python_frames();

}  // namespace stepleak::shim

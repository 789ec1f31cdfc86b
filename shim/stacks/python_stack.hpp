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

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "base/system.hpp"
#include "cpython/objects.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

inline constexpr std::size_t max_python_depth = 250;

inline Address innermost_python_frame(Address state) {
    const auto pointer = load<Address>(state + python_layout.thread.frame);
    if (!python_layout.loop.has_frame || pointer == 0) [[unlikely]]
        return pointer;
    return load<Address>(pointer + python_layout.loop.frame);
}

// The position in the calling thread's innermost frame: a cheap way to tell most instructions apart.
inline std::uint32_t python_position_hint(Address state) {
    if (state == 0) [[unlikely]]
        return 0;
    const Address frame = innermost_python_frame(state);
    if (frame == 0) [[unlikely]]
        return 0;
    return load<std::uint32_t>(frame + python_layout.frame.position);
}

// Frames are known by the address of their code object, and a new object may get the address of a dead
// one. This number tells the two apart: a hook raises it at each death. Some addresses share
// one, which only costs a fresh look at their frames.
inline std::atomic<std::uint32_t>& generation_of_code(Address code) {
    static constinit std::array<std::atomic<std::uint32_t>, std::size_t{1} << 15> generations{};
    return generations[(code >> 7) % generations.size()];
}

inline constinit std::atomic<std::uint64_t> deaths_of_code{0};

inline void note_death_of_code(Address code) {
    ++generation_of_code(code);
    ++deaths_of_code;
}

// Hashes of the calling thread's frames; 0 if it has none. The second reads nothing but the frames, and so
// has to change whenever any code object dies.
std::uint64_t hash_own_python_stack(Address state);
inline std::uint64_t outline_own_python_stack(Address state) {
    Address frame = innermost_python_frame(state);
    if (frame == 0) return 0;
    const PythonLayout layout = python_layout;
    std::uint64_t hash = deaths_of_code.load(std::memory_order_relaxed);
    for (std::size_t depth = 0; frame != 0 && depth < max_python_depth; ++depth) {
        const std::uint64_t position = load<std::uint32_t>(frame + layout.frame.position);
        hash =
            std::rotl(hash * golden_ratio, 29) + load<Address>(frame + layout.frame.code) + (position << 32);
        frame = load<Address>(frame + layout.frame.previous);
    }
    return mix(0, hash) | 1;
}

struct PythonFrame {
    FrameId frame;
    Address loop;  // An address in the C frame of the interpreter loop that runs it.
};

enum class Whose : std::uint8_t { own, other_thread };

// Innermost first, and valid until the next call. Empty if another thread's frames could not be read.
std::span<const PythonFrame> read_python_stack(const Locked&, Address state, Whose whose);

inline std::string_view python_file_of(const Locked& locked, FrameId frame) {
    return string_of(locked, static_cast<StringId>(frame_of(locked, frame).b));
}

// Whether the calling thread is running a module's code on behalf of an import statement.
bool is_importing(const Locked&);

void reset_python_frames();

}  // namespace stepleak::shim

// Gives each distinct string, frame and stack a small id. Stacks share their outer frames.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/guards.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

using format::FrameKind;

enum class StringId : std::uint32_t { none };
enum class FrameId : std::uint32_t { none };

// The fields mean what they do in the dump's frames record.
struct Frame {
    FrameKind kind;
    std::uint32_t a = 0;
    std::uint64_t b = 0;
    std::uint32_t c = 0;
};

struct StackNode {
    StackId outer;
    FrameId frame;
};

// Without memory, these stop tracking and give `none`.
StringId intern_string(const Locked&, std::string_view text);
FrameId intern_frame(const Locked&, const Frame& frame);
// `frames` come innermost first, and lie inside `outer`. Those that are `none` are left out.
StackId intern_stack(const Locked&, StackId outer, std::span<const FrameId> frames);

// A string's view ends with the next intern_string.
std::string_view string_of(const Locked&, StringId id);
Frame frame_of(const Locked&, FrameId id);
StackNode node_of(const Locked&, StackId id);

void reset_stack_table();

}  // namespace stepleak::shim

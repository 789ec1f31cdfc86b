#include "python/frames.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/failure.hpp"
#include "base/hash.hpp"
#include "base/map.hpp"
#include "base/text.hpp"
#include "python/line_table.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t frame_size = 104;
constexpr std::size_t code_size = 200;
constexpr std::size_t longest_name = 1000;

constinit Map<FrameId> frames_by_position;
constinit std::array<PythonFrame, max_python_depth + 1> stack{};

// Gives addresses that plain loads can use: the original, or a copy in `buffer`. 0 if the memory is gone.
std::uintptr_t view(Whose whose, std::uintptr_t address, std::size_t size, std::span<std::uint8_t> buffer) {
    if (whose == Whose::own) return address;
    return size <= buffer.size() && copy_checked(buffer.data(), address, size) ? address_of(buffer.data())
                                                                               : 0;
}

std::uintptr_t read_pointer(Whose whose, std::uintptr_t address) {
    alignas(8) std::array<std::uint8_t, 8> buffer{};
    const std::uintptr_t readable = view(whose, address, buffer.size(), buffer);
    return readable != 0 ? load<std::uintptr_t>(readable) : 0;
}

// For contents, whose size varies. It is reused by the next call.
std::uintptr_t view_contents(Whose whose, std::uintptr_t address, std::size_t size) {
    alignas(8) static constinit std::array<std::uint8_t, std::size_t{128} << 10> buffer{};
    return view(whose, address, size, buffer);
}

inline bool is_entry_frame(std::uintptr_t frame) {
    return python_layout.loop_marker == LoopMarker::entry_frame &&
           load<std::uint8_t>(frame + python_layout.frame_flag) >= first_entry_frame_owner;
}

inline std::uintptr_t code_of(std::uintptr_t frame) {
    return load<std::uintptr_t>(frame + python_layout.frame_code) & ~reference_tag_bits;
}

inline std::uint64_t position_key(std::uintptr_t frame) {
    const std::uintptr_t code = code_of(frame);
    const std::uint64_t generation = generation_of_code(code).load(std::memory_order_relaxed);
    return mix(code, generation << 32) + load<std::uint32_t>(frame + python_layout.frame_position);
}

void append_utf8(PathText& text, std::uint32_t letter) {
    const bool is_escaped_byte = letter >= 0xdc80 && letter <= 0xdcff;  // As file names hold them.
    if (letter < 0x80 || is_escaped_byte) {
        text << static_cast<char>(letter);
        return;
    }
    int rest = 1 + static_cast<int>(letter >= 0x800) + static_cast<int>(letter >= 0x10000);
    text << static_cast<char>(0xff80 >> rest | letter >> 6 * rest);
    while (rest-- > 0) text << static_cast<char>(0x80 | (letter >> 6 * rest & 63));
}

StringId intern_name(const Locked& locked, Whose whose, std::uintptr_t string) {
    const std::uint64_t state = read_pointer(whose, string + string_state_offset);
    const std::size_t width = state >> 2 & 7;
    const bool is_compact = (state & 32) != 0;
    const bool is_ascii = (state & 64) != 0;
    const std::size_t length = std::min(read_pointer(whose, string + object_size_offset), longest_name);
    const std::uintptr_t data = string + (is_ascii ? python_layout.ascii_data : python_layout.compact_data);
    const std::uintptr_t letters = is_compact && width <= 4 ? view_contents(whose, data, length * width) : 0;
    if (letters == 0) return intern_string(locked, "?");

    static constinit PathText text;
    text.clear();
    for (std::size_t i = 0; i < length; ++i) {
        std::uint32_t letter = 0;
        std::memcpy(&letter, reinterpret_cast<const void*>(letters + i * width), width);
        append_utf8(text, letter);
    }
    return intern_string(locked, text.view());
}

int line_at(Whose whose, std::uintptr_t code, std::int64_t offset) {
    const int first_line = load<int>(code + python_layout.code_first_line);
    const auto table = load<std::uintptr_t>(code + python_layout.code_line_table);
    const std::size_t size = read_pointer(whose, table + object_size_offset);
    const std::uintptr_t data = view_contents(whose, table + bytes_data_offset, size);
    if (data == 0 || offset < 0) return first_line;
    const std::span bytes(reinterpret_cast<const std::uint8_t*>(data), size);
    const int line = python_layout.position_is_index ? line_in_pair_table(bytes, first_line, offset)
                                                     : line_in_location_table(bytes, first_line, offset);
    return line > 0 ? line : first_line;
}

// `none` for a frame that has not started yet, and for the agent's.
FrameId describe_frame(const Locked& locked, Whose whose, std::uintptr_t frame, std::uintptr_t code) {
    const std::uintptr_t position = frame + python_layout.frame_position;
    std::int64_t offset = 2L * load<int>(position);
    if (!python_layout.position_is_index) {
        offset = static_cast<std::int64_t>(load<std::uintptr_t>(position) - code_of(frame) -
                                           python_layout.code_bytecode);
        if (offset < 2L * load<int>(code + python_layout.code_first_traceable)) return FrameId::none;
    }
    const StringId file =
        intern_name(locked, whose, load<std::uintptr_t>(code + python_layout.code_filename));
    if (string_of(locked, file).starts_with(format::graph::agent_prefix)) return FrameId::none;
    const StringId function =
        intern_name(locked, whose, load<std::uintptr_t>(code + python_layout.code_name));
    return intern_frame(
        locked, {FrameKind::python, static_cast<std::uint32_t>(function), static_cast<std::uint32_t>(file),
                 static_cast<std::uint32_t>(line_at(whose, code, offset))});
}

FrameId frame_id_of(const Locked& locked, Whose whose, std::uintptr_t frame) {
    const std::uint64_t key = mix(0, position_key(frame)) | 1;
    if (const FrameId* known = frames_by_position.find(key)) return *known;
    alignas(8) std::array<std::uint8_t, code_size> buffer{};
    const std::uintptr_t code = view(whose, code_of(frame), code_size, buffer);
    if (code == 0) return FrameId::none;
    const FrameId id = describe_frame(locked, whose, frame, code);
    if (!frames_by_position.set(key, id)) stop_for_lack_of_memory();
    return id;
}

bool is_last_of_its_loop(std::uintptr_t frame) {
    return python_layout.loop_marker == LoopMarker::record_per_frame ||
           (python_layout.loop_marker == LoopMarker::record_per_entry &&
            load<bool>(frame + python_layout.frame_flag));
}

}  // namespace

std::uint64_t hash_own_python_stack(std::uintptr_t state) {
    std::uint64_t hash = 0;
    std::uintptr_t frame = innermost_python_frame(state);
    for (std::size_t depth = 0; frame != 0 && depth < max_python_depth; ++depth) {
        if (!is_entry_frame(frame)) hash = mix(hash, position_key(frame));
        frame = load<std::uintptr_t>(frame + python_layout.frame_previous);
    }
    return hash;
}

std::span<const PythonFrame> read_python_stack(const Locked& locked, std::uintptr_t state, Whose whose) {
    std::uintptr_t next = read_pointer(whose, state + python_layout.state_frame);
    if (python_layout.frame_is_in_loop_record && next != 0) {
        next = read_pointer(whose, next + python_layout.record_frame);
    }
    const bool follows_records = whose == Whose::own && python_layout.loop_marker != LoopMarker::entry_frame;
    std::uintptr_t loop = follows_records ? load<std::uintptr_t>(state + python_layout.state_loop_record) : 0;

    std::size_t count = 0;
    std::size_t first_of_loop = 0;
    for (std::size_t depth = 0; next != 0 && depth < max_python_depth; ++depth) {
        // NOLINTNEXTLINE(*-member-init): filled if it is used
        alignas(8) std::array<std::uint8_t, frame_size> buffer;
        const std::uintptr_t frame = view(whose, next, frame_size, buffer);
        if (frame == 0) return {};
        if (is_entry_frame(frame)) {
            for (; first_of_loop < count; ++first_of_loop) stack[first_of_loop].loop = next;
        } else if (const FrameId id = frame_id_of(locked, whose, frame); id != FrameId::none) {
            stack[count++] = {id, loop};
        }
        if (loop != 0 && is_last_of_its_loop(frame))
            loop = load<std::uintptr_t>(loop + python_layout.record_previous);
        next = load<std::uintptr_t>(frame + python_layout.frame_previous);
    }
    if (next != 0) stack[count++] = {intern_frame(locked, {FrameKind::omitted}), 0};
    return {stack.data(), count};
}

bool is_importing(const Locked& locked) {
    const OwnPythonState state;
    if (state.get() == 0) return false;
    const std::span frames = read_python_stack(locked, state.get(), Whose::own);
    return std::any_of(frames.begin(), frames.end(), [&locked](const PythonFrame& python) {
        return python_file_of(locked, python.frame).starts_with("<frozen importlib");
    });
}

void reset_python_frames() { frames_by_position.release(); }

}  // namespace stepleak::shim

#include "stacks/python_stack.hpp"

#include <algorithm>
#include <cstring>

#include "base/fixed_text.hpp"
#include "cpython/line_table.hpp"
#include "stepleak/graph_format.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t frame_size = 104;
constexpr std::size_t code_size = 200;
constexpr std::size_t longest_name = 1000;

constinit Map<FrameId> frames_by_position;
constinit std::array<PythonFrame, max_python_depth + 1> stack{};

// Gives addresses that plain loads can use: the original, or a copy in `buffer`. 0 if the memory is gone.
Address view(Whose whose, Address address, std::size_t size, std::span<std::uint8_t> buffer) {
    if (whose == Whose::own) return address;
    return size <= buffer.size() && copy_checked(buffer.data(), address, size) ? address_of(buffer.data())
                                                                               : 0;
}

Address read_pointer(Whose whose, Address address) {
    alignas(8) std::array<std::uint8_t, 8> buffer{};
    const Address readable = view(whose, address, buffer.size(), buffer);
    return readable != 0 ? load<Address>(readable) : 0;
}

// For contents, whose size varies. It is reused by the next call.
Address view_contents(Whose whose, Address address, std::size_t size) {
    alignas(8) static constinit std::array<std::uint8_t, std::size_t{128} << 10> buffer{};
    return view(whose, address, size, buffer);
}

inline std::uint64_t position_key(Address frame) {
    const Address code = code_of(frame);
    const std::uint64_t generation = generation_of_code(code).load(std::memory_order_relaxed);
    return mix(code, generation << 32) + load<std::uint32_t>(frame + python_layout.frame.position);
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

StringId intern_name(const Locked& locked, Whose whose, Address string) {
    const std::uint64_t state = read_pointer(whose, string + offset::str_state);
    const std::size_t width = state >> 2 & 7;
    const bool is_compact = (state & 32) != 0;
    const bool is_ascii = (state & 64) != 0;
    const std::size_t length = std::min(read_pointer(whose, string + offset::size), longest_name);
    const Address data = string + (is_ascii ? python_layout.ascii_data : python_layout.compact_data);
    const Address letters = is_compact && width <= 4 ? view_contents(whose, data, length * width) : 0;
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

// Generated code has names such as `<lambdifygenerated-12>`. One is as good as another, and a job that makes
// more of them must not use up the sites. A notebook's cell keeps the hash of its source, which
// follows the count of its run in `<ipython-input-12-9f2c>`.
StringId without_counter(const Locked& locked, StringId file) {
    const std::string_view name = string_of(locked, file);
    if (!name.starts_with('<') || name.starts_with("<frozen")) return file;
    static constinit PathText text;
    text.clear();
    for (const char letter : name) {
        const bool is_digit = letter >= '0' && letter <= '9' && !contains(text.view(), " from ") &&
                              !text.view().starts_with("<ipython-input-#-");
        if (!is_digit || !text.view().ends_with('#')) text << (is_digit ? '#' : letter);
    }
    return intern_string(locked, text.view());
}

int line_at(Whose whose, Address code, std::int64_t instruction) {
    const int first_line = load<int>(code + python_layout.code.first_line);
    const auto table = load<Address>(code + python_layout.code.line_table);
    const std::size_t size = read_pointer(whose, table + offset::size);
    const Address data = view_contents(whose, table + offset::bytes_data, size);
    if (data == 0 || instruction < 0) return first_line;
    const std::span bytes(reinterpret_cast<const std::uint8_t*>(data), size);
    const int line = python_at_least(11) ? line_in_location_table(bytes, first_line, instruction)
                                         : line_in_pair_table(bytes, first_line, instruction);
    return line > 0 ? line : first_line;
}

// `none` for a frame that has not started yet, and for the agent's.
FrameId describe_frame(const Locked& locked, Whose whose, Address frame, Address code) {
    const Address position = frame + python_layout.frame.position;
    std::int64_t instruction = 2L * load<int>(position);
    if (python_at_least(11)) {
        instruction =
            static_cast<std::int64_t>(load<Address>(position) - code_of(frame) - python_layout.code.bytecode);
        if (instruction < 2L * load<int>(code + python_layout.code.first_traceable)) return FrameId::none;
    }
    const StringId file =
        without_counter(locked, intern_name(locked, whose, load<Address>(code + python_layout.code.file)));
    if (string_of(locked, file).starts_with(format::graph::agent_prefix)) return FrameId::none;
    const StringId function = intern_name(locked, whose, load<Address>(code + python_layout.code.name));
    return intern_frame(
        locked, {FrameKind::python, static_cast<std::uint32_t>(function), static_cast<std::uint32_t>(file),
                 static_cast<std::uint32_t>(line_at(whose, code, instruction))});
}

FrameId frame_id_of(const Locked& locked, Whose whose, Address frame) {
    const std::uint64_t key = mix(0, position_key(frame)) | 1;
    if (const FrameId* known = frames_by_position.find(key)) return *known;
    alignas(8) std::array<std::uint8_t, code_size> buffer{};
    const Address code = view(whose, code_of(frame), code_size, buffer);
    if (code == 0) return FrameId::none;
    const FrameId id = describe_frame(locked, whose, frame, code);
    if (!frames_by_position.set(key, id)) stop_for_lack_of_memory();
    return id;
}

bool is_last_of_its_loop(Address frame) {
    return python_layout.loop.marker == LoopMarker::record_per_frame ||
           (python_layout.loop.marker == LoopMarker::record_per_entry &&
            load<bool>(frame + python_layout.frame.is_entry));
}

}  // namespace

std::uint64_t hash_own_python_stack(Address state) {
    std::uint64_t hash = 0;
    Address frame = innermost_python_frame(state);
    for (std::size_t depth = 0; frame != 0 && depth < max_python_depth; ++depth) {
        if (!is_entry_frame(frame)) hash = mix(hash, position_key(frame));
        frame = load<Address>(frame + python_layout.frame.previous);
    }
    return hash;
}

std::span<const PythonFrame> read_python_stack(const Locked& locked, Address state, Whose whose) {
    Address next = read_pointer(whose, state + python_layout.thread.frame);
    if (python_layout.loop.has_frame && next != 0) {
        next = read_pointer(whose, next + python_layout.loop.frame);
    }
    const bool follows_records = whose == Whose::own && python_layout.loop.marker != LoopMarker::entry_frame;
    Address loop = follows_records ? load<Address>(state + python_layout.thread.loop_record) : 0;

    std::size_t count = 0;
    std::size_t first_of_loop = 0;
    for (std::size_t depth = 0; next != 0 && depth < max_python_depth; ++depth) {
        // NOLINTNEXTLINE(*-member-init): filled if it is used
        alignas(8) std::array<std::uint8_t, frame_size> buffer;
        const Address frame = view(whose, next, frame_size, buffer);
        if (frame == 0) return {};
        if (is_entry_frame(frame)) {
            for (; first_of_loop < count; ++first_of_loop) stack[first_of_loop].loop = next;
        } else if (const FrameId id = frame_id_of(locked, whose, frame); id != FrameId::none) {
            stack[count++] = {id, loop};
        }
        if (loop != 0 && is_last_of_its_loop(frame)) loop = load<Address>(loop + python_layout.loop.previous);
        next = load<Address>(frame + python_layout.frame.previous);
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

#include "symbols/frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/pattern.hpp"

namespace stepleak::analyzer {

std::string label_of(const Frame& frame) {
    // After a graph break, torch.compile goes on in a copy of the function.
    constexpr std::string_view resumed = "torch_dynamo_resume_in_";
    std::string_view function = frame.function;
    if (function.starts_with(resumed)) {
        function.remove_prefix(resumed.size());
        function = function.substr(0, function.rfind("_at_"));
    }
    if (!frame.file.empty())
        return fmt::format("{}:{} in {}", frame.cell.empty() ? frame.file : frame.cell, frame.line, function);
    if (frame.module.empty() || frame.function.starts_with(frame.module)) return frame.function;
    return fmt::format("{} ({})", frame.function, frame.module);
}

Frame joint_frame(format::FrameKind kind) {
    Frame frame;
    frame.kind = kind;
    frame.function = "[frames omitted]";
    if (kind == format::FrameKind::waited_for_by) frame.function = "[on a thread waited for by]";
    if (kind == format::FrameKind::started_by) frame.function = "[on a thread started by]";
    return frame;
}

const Frame* blamed_frame(std::span<const Frame> frames) {
    auto found = std::ranges::find(frames, true, &Frame::user);
    if (found == frames.end()) found = std::ranges::find(frames, format::FrameKind::python, &Frame::kind);
    if (found == frames.end()) found = frames.begin();
    return found == frames.end() ? nullptr : &*found;
}

bool is_runtime(const Frame& frame) {
    constexpr auto prefixes =
        std::to_array<std::string_view>({"libc.so", "libc-", "libstdc++", "libgcc", "libpthread", "ld-linux",
                                         "libffi", "_ctypes.", "libpython", "python"});
    return frame.package.empty() &&
           std::ranges::any_of(prefixes, [&](std::string_view one) { return frame.module.starts_with(one); });
}

bool only_started_thread(std::span<const Frame> frames) {
    const auto joint = std::ranges::find(frames, format::FrameKind::started_by, &Frame::kind);
    return joint != frames.end() && blamed_frame(frames) > &*joint;
}

bool occurs_in(std::string_view pattern, std::span<const Frame> frames) {
    return std::ranges::any_of(frames, [&](const Frame& frame) {
        const auto place = [&](const std::string& file) {
            return fmt::format("{}:{} in {}", file, frame.line, frame.function);
        };
        if (frame.file.empty()) return occurs_in(pattern, frame.function) || occurs_in(pattern, frame.module);
        return occurs_in(pattern, place(frame.file)) || occurs_in(pattern, place(frame.path)) ||
               occurs_in(pattern, frame.module);
    });
}

bool occurs_in(const Rule& rule, std::span<const Frame> frames) {
    const auto occurs = [&](std::string_view pattern) {
        return !pattern.empty() && occurs_in(pattern, frames);
    };
    return std::ranges::any_of(rule.patterns, occurs) && !occurs(rule.unless);
}

std::string displayed_stack(std::span<const Frame> frames) {
    std::string key;
    for (const Frame& frame : frames)
        key += fmt::format("{}\n{}\n{}\n{}\n", frame.function, frame.file, frame.line, frame.module);
    return key;
}

}  // namespace stepleak::analyzer

#include "symbols/frame.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/pattern.hpp"

namespace stepleak::analyzer {

std::string label_of(const Frame& frame) {
    if (!frame.file.empty()) return fmt::format("{}:{} in {}", frame.file, frame.line, frame.function);
    if (frame.module.empty() || frame.function.starts_with(frame.module)) return frame.function;
    return fmt::format("{} ({})", frame.function, frame.module);
}

const Frame* blamed_frame(std::span<const Frame> frames) {
    auto found = std::ranges::find(frames, true, &Frame::user);
    if (found == frames.end()) found = std::ranges::find(frames, format::FrameKind::python, &Frame::kind);
    if (found == frames.end()) found = frames.begin();
    return found == frames.end() ? nullptr : &*found;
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

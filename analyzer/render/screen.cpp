#include "render/screen.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

using format::FrameKind;

constexpr std::size_t max_text = 2000;
constexpr std::size_t field_indent = 14;

std::size_t columns_of(std::string_view text) {
    return static_cast<std::size_t>(
        std::count_if(text.begin(), text.end(), [](unsigned char byte) { return (byte & 0xc0U) != 0x80; }));
}

// Allocators and their wrappers are at the bottom of every stack, and say nothing about this one.
bool is_plumbing(const Frame& frame) {
    constexpr std::array<std::string_view, 11> prefixes = {"std::",
                                                           "__libc_start",
                                                           "__gnu_cxx::",
                                                           "operator new",
                                                           "Py",
                                                           "_Py",
                                                           "pybind11::",
                                                           "c10::",
                                                           "at::",
                                                           "torch::autograd::",
                                                           "torch::ADInplaceOrView::"};
    return frame.function.starts_with(frame.module) ||
           std::any_of(prefixes.begin(), prefixes.end(),
                       [&](std::string_view prefix) { return frame.function.starts_with(prefix); });
}

}  // namespace

Screen& Screen::put(std::string_view text, Style style, std::size_t indent) {
    constexpr std::array<std::string_view, 6> codes = {"",           "\x1b[1m",    "\x1b[2m",
                                                       "\x1b[1;31m", "\x1b[1;32m", "\x1b[1;33m"};
    const bool is_styled = terminal_.colour && style != Style::plain;
    const std::string safe = printable(text.substr(0, max_text)).append(text.size() > max_text ? "..." : "");
    if (is_styled) text_ += codes.at(static_cast<std::size_t>(style));
    for (std::string_view rest = safe; !rest.empty();) {
        std::string_view word =
            rest.substr(0, rest.find(' ', std::min(rest.find_first_not_of(' '), rest.size())));
        rest.remove_prefix(word.size());
        if (column_ > indent && word.starts_with(' ') && column_ + columns_of(word) > terminal_.width) {
            text_.append(1, '\n').append(indent, ' ');
            column_ = indent;
            word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
        }
        text_ += word;
        column_ += columns_of(word);
    }
    if (is_styled) text_ += "\x1b[0m";
    return *this;
}

Screen& Screen::end_line() {
    text_ += '\n';
    column_ = 0;
    return *this;
}

void Screen::field(std::string_view label, std::string_view text) {
    put(fmt::format("   {:<{}}", label, field_indent - 3), Style::dim)
        .put(text, Style::plain, field_indent)
        .end_line();
}

std::vector<std::string> folded_stack(const std::vector<Frame>& frames) {
    if (frames.empty()) return {"(small blocks without a stack)"};
    const auto is_python = [](const Frame& frame) { return frame.kind == FrameKind::python; };
    auto blamed = std::find_if(frames.begin(), frames.end(), [](const Frame& frame) { return frame.user; });
    if (blamed == frames.end()) blamed = std::find_if(frames.begin(), frames.end(), is_python);
    const auto python = std::find_if(frames.begin(), blamed, is_python);
    const auto native = std::find_if(frames.begin(), python, [](const Frame& frame) {
        return frame.kind == FrameKind::native && !is_plumbing(frame);
    });

    std::vector<std::string> lines;
    if (blamed != frames.end()) lines.push_back(frame_in_words(*blamed));
    if (python != blamed) lines.push_back(frame_in_words(*python));
    if (native != python) lines.push_back(frame_in_words(*native));
    if (lines.empty()) {
        // The interpreter's own frames are not recorded, which leaves those that started it.
        const bool is_start = frames.front().function.starts_with("__libc_start");
        lines.push_back(is_start ? "(the interpreter, outside any Python line)"
                                 : frame_in_words(frames.front()));
    }
    return lines;
}

}  // namespace stepleak::analyzer

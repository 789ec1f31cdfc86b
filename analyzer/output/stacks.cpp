#include "output/stacks.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

namespace stepleak::analyzer {
namespace {

constexpr double least_share = 0.01;

bool starts_with_any(const Frame& frame, std::span<const std::string_view> prefixes) {
    return std::ranges::any_of(prefixes,
                               [&](std::string_view one) { return frame.function.starts_with(one); });
}

// NVIDIA's static libraries name their inner functions by a hash.
bool is_unnamed(const Frame& frame) {
    constexpr std::size_t shortest_hash = 32;
    const std::size_t hash_start = frame.function.find_last_not_of("0123456789abcdef") + 1;
    return frame.function.starts_with(frame.module) || frame.function.size() - hash_start >= shortest_hash;
}

// Allocators, dispatchers and start-up code are in every stack, and say nothing about this one.
bool is_plumbing(const Frame& frame) {
    constexpr auto prefixes = std::to_array<std::string_view>(
        {"std::", "__libc_start", "__gnu_cxx::", "__gthread", "operator new",
         "pybind11::", "c10::", "at::_ops::", "at::detail::", "at::native::empty",
         "torch::autograd::VariableType::", "torch::ADInplaceOrView::"});
    return starts_with_any(frame, prefixes);
}

// The Python line says as much as the operator or the interpreter's function that it called.
bool is_general(const Frame& frame) {
    constexpr auto prefixes = std::to_array<std::string_view>(
        {"Py", "_Py", "at::", "torch::autograd::", "default_malloc", "default_calloc"});
    return is_unnamed(frame) || is_plumbing(frame) || frame.is_generated || starts_with_any(frame, prefixes);
}

// The folders of the machine that built a library say nothing, and nor does a hash.
std::string native_label(Frame frame) {
    constexpr std::size_t rust_hash_size = 19;  // "::h" and 16 digits.
    if (const std::size_t at = frame.function.rfind("::h");
        at != std::string::npos && at + rust_hash_size == frame.function.size() &&
        frame.function.find_first_not_of("0123456789abcdef", at + 3) == std::string::npos)
        frame.function.resize(at);
    if (!frame.user && frame.file.starts_with('/')) frame.file = std::string(base_name(frame.file));
    return label_of(frame);
}

}  // namespace

std::vector<std::string> folded_stack(const std::vector<Frame>& frames) {
    if (frames.empty()) return {"(small blocks without a stack)"};
    const auto is_python = [](const Frame& frame) {
        return frame.kind == FrameKind::python && !frame.is_generated;
    };
    auto blamed = std::ranges::find_if(frames, &Frame::user);
    if (blamed == frames.end()) blamed = std::ranges::find_if(frames, is_python);
    // The Python frames past a joint are those of the thread that started this one.
    const auto joint = std::ranges::find(frames.begin(), blamed, FrameKind::started_by, &Frame::kind);
    auto python = std::find_if(frames.begin(), joint, is_python);
    if (python == joint) python = blamed;
    const auto native = std::find_if(frames.begin(), python, [](const Frame& frame) {
        return frame.kind == FrameKind::native && !is_general(frame);
    });

    std::vector<std::string> lines;
    if (blamed != frames.end())
        lines.push_back((only_started_thread(frames) ? "in a thread from " : "") + label_of(*blamed));
    if (python != blamed) lines.push_back(label_of(*python));
    if (native != python) lines.push_back(native_label(*native));
    const auto origin = std::ranges::find_if(frames, &Frame::started_thread);
    if (origin != frames.end() && !blamed->user) lines.push_back("in a thread from " + label_of(*origin));
    if (lines.empty()) {
        // The interpreter's own frames are not recorded, which leaves those that started it.
        const bool is_start = frames.front().function.starts_with("__libc_start");
        lines.push_back(is_start ? "(the interpreter, outside any Python line)" : label_of(frames.front()));
    }
    return lines;
}

std::size_t count_plumbing(std::span<const Frame> frames, const Frame* before) {
    std::size_t count = 0;
    for (const Frame& frame : frames) {
        if (frame.kind != FrameKind::native || frame.user) break;
        // The first frame of a library without symbols still names the library.
        const bool repeats = before != nullptr && before->module == frame.module &&
                             (before->function == frame.function || is_unnamed(frame));
        if (!repeats && !is_plumbing(frame)) break;
        before = &frame;
        ++count;
    }
    return count;
}

std::vector<const Site*> significant_sites(const Finding& finding) {
    const auto line_of = [](const Site& site) {
        return site.frames.empty() ? "" : label_of(*blamed_frame(site.frames));
    };
    std::map<std::string, double> rates;
    double total = 0;
    for (const Site& site : finding.sites) {
        rates[line_of(site)] += site.bytes_per_unit;
        total += site.bytes_per_unit;
    }
    std::vector<const Site*> sites;
    for (const Site& site : finding.sites) {
        const auto rate = rates.extract(line_of(site));
        if (rate && (sites.empty() || rate.mapped() >= least_share * total)) sites.push_back(&site);
    }
    return sites;
}

}  // namespace stepleak::analyzer

#include "output/html/source.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.hpp"
#include "output/describe.hpp"
#include "output/stacks.hpp"
#include "records/file.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::uint32_t context_lines = 3;
constexpr std::size_t max_file_size = std::size_t{4} << 20;
constexpr std::int64_t clock_slack_s = 2;

bool is_source_file(const std::filesystem::path& path) {
    constexpr std::array<std::string_view, 10> suffixes = {".py",  ".pyx", ".c",   ".cc", ".cpp",
                                                           ".cxx", ".h",   ".hpp", ".cu", ".cuh"};
    return std::ranges::count(suffixes, path.extension().native()) > 0;
}

Excerpt lines_around(std::string_view text, std::uint32_t line) {
    Excerpt excerpt{std::max(line, context_lines + 1) - context_lines, {}, ""};
    std::uint64_t number = 1;
    for (; !text.empty() && number <= std::uint64_t{line} + context_lines; ++number) {
        std::string_view one = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(one.size() + 1, text.size()));
        if (number < excerpt.first_line) continue;
        if (one.ends_with('\r')) one.remove_suffix(1);
        excerpt.lines.push_back(replace_all(one, '\t', "    "));
    }
    return number > line ? excerpt : Excerpt{0, {}, "The file here has no such line."};
}

}  // namespace

std::vector<const Frame*> frames_to_quote(const Finding& finding) {
    std::vector<const Frame*> frames;
    const auto add = [&](const Frame* frame) {
        const auto is_same = [&](const Frame* other) {
            return other->path == frame->path && other->line == frame->line;
        };
        if (frame != nullptr && frame->line != 0 && std::ranges::none_of(frames, is_same))
            frames.push_back(frame);
    };
    add(blamed_frame(finding));
    if (finding.sites.empty()) return frames;
    const auto& cause = finding.sites.front().frames;
    if (const auto inner = std::ranges::find(cause, FrameKind::python, &Frame::kind); inner != cause.end())
        add(&*inner);
    for (const Site* site : significant_sites(finding)) add(blamed_frame(site->frames));
    return frames;
}

Excerpt read_excerpt(const Frame& frame, std::uint64_t run_start_ns) {
    const auto none = [](const char* problem) { return Excerpt{0, {}, problem}; };
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(frame.path, error);
    struct stat status{};
    if (error || ::stat(path.c_str(), &status) != 0) return none("The file is not on this machine.");
    if (!is_source_file(path)) return none("This is not a source file.");
    if (status.st_mtime > static_cast<std::int64_t>(run_start_ns / 1'000'000'000) + clock_slack_s)
        return none("The file has changed since the run began.");
    try {
        const std::vector<std::uint8_t> bytes = RawFile(path).read(0, max_file_size);
        return lines_around({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, frame.line);
    } catch (const Error&) {
        return none("The file cannot be read.");
    }
}

}  // namespace stepleak::analyzer

#include <fmt/core.h>

#include <algorithm>

#include "render/accounts_text.hpp"
#include "render/peaks.hpp"
#include "render/screen.hpp"
#include "render/stacks.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

using Style = Screen::Style;

void put_live_set(Screen& screen, const LiveSet& set) {
    for (const LiveLine& line : set.lines) {
        const std::string figures =
            fmt::format("{:>11} {:>16}  ", size_in_words(static_cast<double>(line.live.bytes)),
                        count_in_words(static_cast<double>(line.live.blocks), "block"));
        screen.put(figures).put(folded_stack(line.largest.frames).front(), Style::plain, figures.size());
        if (line.largest.device.value_or(0) != 0) screen.put(fmt::format(" (GPU {})", *line.largest.device));
        screen.end_line();
    }
    if (set.lines_left_out == 0) return;
    screen
        .put(fmt::format("{:>11} {:>16}  {}", size_in_words(static_cast<double>(set.bytes_left_out)), "",
                         count_in_words(static_cast<double>(set.lines_left_out), "other line")),
             Style::dim)
        .end_line();
}

std::string moment_in_words(const Peak& peak, const ProcessSummary& process) {
    if (process.steps == 0) return fmt::format("after {:.1f} s", peak.seconds);
    if (peak.steps_before == 0) return "before the first step ended";
    return fmt::format("after step {}", count_in_words(static_cast<double>(peak.steps_before), ""));
}

void put_process(Screen& screen, const Peaks& peaks) {
    const ProcessSummary& process = peaks.process;
    if (process.accounts.out_of_memory) {
        put_out_of_memory(screen, process);
        screen.end_line().put("Live at that moment", Style::bold).end_line();
        put_live_set(screen, peaks.at_failure);
        screen.end_line();
    }
    screen.put(fmt::format("Peaks of {}", process_in_words(process)), Style::bold).end_line();
    for (const Peak& peak : peaks.domains) {
        const std::string height =
            fmt::format("{}{} of {}", peak.exact ? "" : "at least ",
                        size_in_words(static_cast<double>(peak.set.bytes)), domain_in_words(peak.domain));
        screen.end_line().put(height, Style::bold).put(", " + moment_in_words(peak, process)).end_line();
        put_live_set(screen, peak.set);
    }
    screen.end_line();
    if (!process.exact)
        screen
            .put("Small blocks from start-up, from imports and of short life get a stack only with --exact.",
                 Style::dim)
            .end_line();
    for (const DeviceAccount& device : process.accounts.devices)
        screen.put(device_in_words(device) + '.').end_line();
    if (process.accounts.host) screen.put(host_in_words(*process.accounts.host) + '.').end_line();
}

void put_others(Screen& screen, std::span<const Role> others) {
    if (others.empty()) return;
    const auto mains = static_cast<double>(std::ranges::count(others, Role::main));
    std::vector<std::string> parts = {mains > 0 ? count_in_words(mains, "main process") : "",
                                      children_in_words(others)};
    std::erase(parts, "");
    screen.put("More: ", Style::bold).put(fmt::format("--all adds {}.", joined(parts, ", "))).end_line();
}

}  // namespace

std::string render_peaks_text(std::span<const Peaks> processes, std::span<const Role> others,
                              std::span<const std::string> warnings, const RenderOptions& options) {
    Screen screen(options.terminal);
    for (const Peaks& peaks : processes) {
        if (&peaks != processes.data()) screen.end_line();
        put_process(screen, peaks);
    }
    put_others(screen, others);
    for (const std::string& warning : warnings)
        screen.put("Warning: ", Style::yellow).put(warning).end_line();
    return screen.text();
}

}  // namespace stepleak::analyzer

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "output/accounts_text.hpp"
#include "output/peak_words.hpp"
#include "output/remarks.hpp"
#include "output/stacks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// They are about native frames, of which the text shows few.
constexpr std::size_t max_warnings = 3;
constexpr double least_share_of_arrays = 0.01;  // For a note about them.

void put_live_set(Screen& screen, const LiveSet& set) {
    for (const LiveLine& line : set.lines) {
        const std::string figures = fmt::format("{:>11} {:>16}  ", size_in_words(line.live.bytes),
                                                count_in_words(line.live.blocks, "block"));
        screen.put(figures).line(folded_stack(line.largest.frames).front(), Style::plain, figures.size());
    }
    if (set.lines_left_out == 0) return;
    screen.line(fmt::format("{:>11} {:>16}  {}", size_in_words(set.bytes_left_out), "",
                            count_in_words(set.lines_left_out, "other line")),
                Style::dim);
}

std::string when_in_words(const Peak& peak, const ProcessSummary& process) {
    if (process.steps == 0) return fmt::format("after {:.1f} s", peak.seconds);
    if (peak.steps_before == 0) return "before the first step ended";
    return fmt::format("after step {}", count_in_words(peak.steps_before, ""));
}

void put_resource(Screen& screen, const ResourcePeak& peak, std::size_t most_below) {
    screen.end_line().line(peak_in_words(peak), Style::bold);
    for (const PeakRow& row : rows_of(peak, most_below)) {
        const std::string share = row.depth == 0 && std::abs(row.bytes) <= peak.total
                                      ? fmt::format("{:.0f}%", std::round(100 * row.bytes / peak.total) + 0.0)
                                      : "";
        const std::string figures =
            fmt::format("{:>11}{:>6}  {:{}}", size_in_words(row.bytes), share, "", 2 * row.depth);
        screen.put(figures, row.depth == 0 ? Style::plain : Style::dim)
            .line(row.name, Style::plain, figures.size());
    }
    if (peak.arrays && peak.arrays->bytes > least_share_of_arrays * peak.total)
        screen.list("Note: ", Style::dim, doubts_in_words(*peak.arrays), SIZE_MAX);
}

void put_process(Screen& screen, const ProcessPeaks& peaks, const PeaksView& view) {
    const ProcessSummary& process = peaks.process;
    if (process.accounts.out_of_memory) {
        put_out_of_memory(screen, process);
        screen.end_line().line("Live at that moment", Style::bold);
        put_live_set(screen, peaks.at_failure);
        screen.end_line();
    }
    screen.line(fmt::format("Peaks of {}", process_in_words(process)), Style::bold);
    std::vector<std::string> counted;
    for (const ResourcePeak& peak : peaks.resources) {
        if (peak.resource.is_counted()) {
            counted.push_back(quantity_in_words(peak.total, peak.resource));
        } else if (peak.is_worth_showing()) {
            put_resource(screen, peak, view.most_lines + 1);
        }
    }
    for (const Peak& peak : peaks.pools) {
        const std::string height =
            fmt::format("{}{} of {}", peak.exact ? "" : "at least ", size_in_words(peak.set.bytes),
                        pool_in_words(peak.pool, peaks));
        screen.end_line().put(height, Style::bold).line(", " + when_in_words(peak, process));
        put_live_set(screen, peak.set);
    }
    screen.end_line();
    if (!process.exact)
        screen.line(
            "Small blocks from start-up, from imports and of short life get a stack only with --exact.",
            Style::dim);
    if (!counted.empty()) screen.line(fmt::format("At the most, it had {}.", joined(counted, ", ")));
}

void put_others(Screen& screen, std::span<const Role> others) {
    if (others.empty()) return;
    const auto mains = std::ranges::count(others, Role::main);
    std::vector<ProcessName> names;
    for (const Role role : others) names.push_back({role});
    std::vector<std::string> parts = {mains > 0 ? count_in_words(mains, "main process") : "",
                                      children_in_words(names)};
    std::erase(parts, "");
    screen.put("More: ", Style::bold).line(fmt::format("--all adds {}.", joined(parts, ", ")));
}

}  // namespace

std::string pool_in_words(const Pool& pool, const Peaks& peaks) {
    const std::optional<int> device = pool.resource.device;
    if (pool.resource.kind == Resource::Kind::shared_memory && pool.holds(Contents::mappings))
        return fmt::format("{} that is shared", pool.domain.memory_words());
    const bool has_several = std::ranges::any_of(peaks.pools, [&](const Peak& peak) {
        return peak.pool.domain == pool.domain && peak.pool.resource.device != device;
    });
    if (!has_several && device.value_or(0) == 0) return pool.domain.memory_words();
    return fmt::format("{} on {}", pool.domain.memory_words(),
                       device ? fmt::format("GPU {}", *device) : "the host");
}

std::string render_peaks_text(const PeaksView& view, const RenderOptions& options) {
    Screen screen(options.terminal);
    for (const ProcessPeaks& peaks : view.processes) {
        if (&peaks != view.processes.data()) screen.end_line();
        put_process(screen, peaks, view);
    }
    put_others(screen, view.left_out);
    screen.list("Warning: ", Style::yellow, remarks_in_words(view.warnings), options.at_most(max_warnings));
    return screen.text();
}

}  // namespace stepleak::analyzer

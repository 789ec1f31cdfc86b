#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "output/remarks.hpp"
#include "output/stacks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"
#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_rows = 10;

std::string signed_size(std::int64_t bytes) {
    return fmt::format("{}{}", bytes > 0 ? "+" : "", size_in_words(bytes));
}

struct Row {
    Domain domain;
    std::vector<std::string> lines;
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
};

// Sites that differ only in frames which are not shown would look like repeats, so they are summed.
std::vector<Row> rows_of(std::span<const SiteChange> sites) {
    std::map<std::pair<Domain, std::vector<std::string>>, Row> merged;
    for (const SiteChange& site : sites) {
        std::vector<std::string> lines = folded_stack(site.frames);
        lines.resize(std::min<std::size_t>(lines.size(), 2));
        Row& row = merged.try_emplace({site.domain, lines}, Row{site.domain, lines}).first->second;
        add_saturating(row.bytes, site.bytes);
        add_saturating(row.blocks, site.blocks);
    }
    std::vector<Row> rows;
    for (auto& [key, row] : merged) {
        if (row.bytes != 0 || row.blocks != 0) rows.push_back(std::move(row));
    }
    std::ranges::stable_sort(rows, std::greater(),
                             [](const Row& row) { return std::abs(static_cast<double>(row.bytes)); });
    return rows;
}

void put_row(Screen& screen, const Row& row) {
    const std::string figures =
        fmt::format("{:>10} {:>+9} blocks  {:<12}", signed_size(row.bytes), row.blocks, row.domain.name());
    screen.put(figures).line(row.lines.front(), Style::bold, figures.size());
    if (row.lines.size() < 2) return;
    screen.line(fmt::format("{:{}}-> {}", "", figures.size(), row.lines[1]), Style::dim, figures.size());
}

}  // namespace

std::string render_diff_text(const Difference& difference, const RenderOptions& options) {
    Screen screen(options.terminal);
    screen.put(signed_size(difference.bytes), Style::bold)
        .put(fmt::format(" from {} to {}", difference.from, difference.to));
    if (difference.process_count > 1) screen.put(fmt::format(" in {} processes", difference.process_count));
    std::string_view separator = ": ";
    for (const auto& [domain, bytes] : difference.domains) {
        if (bytes == 0) continue;
        screen.put(fmt::format("{}{} of {}", std::exchange(separator, ", "), signed_size(bytes),
                               domain.memory_words()));
    }
    screen.end_line().end_line();

    const std::vector<Row> rows = rows_of(difference.sites);
    const std::size_t shown = std::min(rows.size(), options.at_most(max_rows));
    for (const Row& row : std::span(rows).first(shown)) put_row(screen, row);
    if (shown < rows.size())
        screen.line(fmt::format("... and {} more, which --all lists", rows.size() - shown));
    if (!difference.exact) {
        screen.line(
            "The total is counted, but its split into sites is estimated; record with --exact for exact "
            "sites.",
            Style::dim);
    }
    screen.list("Warning: ", Style::yellow, remarks_in_words(difference.warnings), SIZE_MAX);
    return screen.text();
}

}  // namespace stepleak::analyzer

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "render/diff.hpp"
#include "render/screen.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_sites = 10;

std::string signed_size(std::int64_t bytes) {
    return fmt::format("{}{}", bytes > 0 ? "+" : "", size_in_words(static_cast<double>(bytes)));
}

}  // namespace

std::string render_diff_text(const Difference& difference, const RenderOptions& options) {
    Screen screen(options.colour);
    screen.put(signed_size(difference.bytes), Screen::Style::bold)
        .put(fmt::format(" from {} to {}", difference.from, difference.to));
    if (difference.process_count > 1) screen.put(fmt::format(" in {} processes", difference.process_count));
    std::string_view separator = ": ";
    for (const auto& [domain, bytes] : difference.domains) {
        if (bytes == 0) continue;
        screen.put(fmt::format("{}{} of {}", std::exchange(separator, ", "), signed_size(bytes),
                               domain_in_words(domain)));
    }
    screen.end_line().end_line();

    const std::size_t shown =
        options.everything ? difference.sites.size() : std::min(difference.sites.size(), max_sites);
    for (const SiteChange& site : std::span(difference.sites).first(shown)) {
        const std::string figures = fmt::format("{:>10} {:>+9} blocks  {:<12}", signed_size(site.bytes),
                                                site.blocks, name_of(site.domain));
        const std::vector<std::string> lines = folded_stack(site.frames);
        screen.put(figures).put(lines.front(), Screen::Style::bold, figures.size()).end_line();
        if (lines.size() > 1)
            screen
                .put(fmt::format("{:{}}-> {}", "", figures.size(), lines[1]), Screen::Style::dim,
                     figures.size())
                .end_line();
    }
    if (shown < difference.sites.size()) {
        screen.put(fmt::format("... and {} more sites, which --all lists", difference.sites.size() - shown))
            .end_line();
    }
    if (!difference.exact) {
        screen
            .put(
                "The total is counted, but its split into sites is estimated; record with --exact for exact "
                "sites.",
                Screen::Style::dim)
            .end_line();
    }
    for (const std::string& warning : difference.warnings)
        screen.put("Warning: ", Screen::Style::yellow).put(warning).end_line();
    return screen.text();
}

}  // namespace stepleak::analyzer

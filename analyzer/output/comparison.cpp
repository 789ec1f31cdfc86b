// What `compare` says, as text and as Markdown.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "output/markdown_text.hpp"
#include "output/peak_words.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/stacks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Outcome = Comparison::Verdict;

constexpr std::size_t rows_on_a_screen = 4;
constexpr std::size_t rows_in_a_comment = 8;
constexpr std::size_t max_remarks = 5;
constexpr std::size_t max_name_size = 200;

std::string amount_in_words(double amount, Resource resource) {
    return resource.is_counted() ? count_in_words(amount, "") : size_in_words(amount);
}

std::string share_in_words(const Amounts& amounts) {
    return amounts.base > 0 ? fmt::format(" ({:+.0f}%)", 100 * amounts.change() / amounts.base + 0.0) : "";
}

bool has_moved(const ResourceChange& change) { return change.is_worse() || change.is_better(); }

std::string render_text_form(const Comparison& comparison, const RenderOptions& options) {
    constexpr std::array labels = {std::pair("SAME", Style::green), std::pair("BETTER", Style::green),
                                   std::pair("WORSE", Style::red), std::pair("INCONCLUSIVE", Style::yellow)};
    const auto [label, style] = labels.at(static_cast<std::size_t>(comparison.verdict));
    Screen screen(options.terminal);
    screen.put(label, style).line("  " + headline_of(comparison)).end_line();
    const auto put_row = [&](std::string_view name, const Amounts& amounts, Resource resource,
                             Style row_style) {
        const std::string figures =
            fmt::format("{:>10}{:>10}{:>11}  ", amount_in_words(amounts.base, resource),
                        amount_in_words(amounts.next, resource), change_in_words(amounts.change(), resource));
        screen.put(figures, row_style).line(name, row_style, figures.size());
    };
    if (!comparison.resources.empty())
        screen.line(fmt::format("{:>10}{:>10}{:>11}", "base", "new", "change"), Style::dim);
    for (const ResourceChange& change : comparison.resources) {
        put_row(resource_in_words(change.resource), change.total, change.resource,
                change.is_worse() ? Style::red : Style::bold);
        if (!has_moved(change) && !options.everything) continue;
        for (const auto& [heading, rows] : changes_in(change)) {
            for (const ChangeRow& row : first_of(rows, options.at_most(rows_on_a_screen)))
                put_row(fmt::format("  {:<8}{}", &row == rows.data() ? heading : "", row.name), row.amounts,
                        change.resource, Style::plain);
        }
    }
    screen.end_line();
    screen.list("Missing: ", Style::yellow, gaps_in_words(comparison), options.at_most(max_remarks));
    screen.list("Note: ", Style::dim, notes_in_words(comparison), SIZE_MAX);
    screen.put("Base: ", Style::bold).line(run_in_words(comparison.base));
    screen.put("New: ", Style::bold).line(run_in_words(comparison.next));
    return screen.text();
}

// A bar ends a cell even inside code. A backslash before it would undo its escape.
std::string cell(std::string_view untrusted) {
    return replace_all(code(replace_all(printable(untrusted, max_name_size), '\\', "/")), '|', "\\|");
}

std::string table_row(std::string_view name, const Amounts& amounts, Resource resource) {
    return fmt::format("| {} | {} | {} | {} |\n", name, amount_in_words(amounts.base, resource),
                       amount_in_words(amounts.next, resource), change_in_words(amounts.change(), resource));
}

// Its rows are few and short enough for any comment.
std::string render_markdown_form(const Comparison& comparison, const RenderOptions& /*options*/) {
    constexpr std::string_view columns = " | base | new | change |\n|---|--:|--:|--:|\n";
    std::string text = fmt::format("## stepleak: {}\n\n{}.\n\n", name_of(comparison.verdict),
                                   capitalized(headline_of(comparison)));
    if (!comparison.resources.empty()) text += fmt::format("| peak of{}", columns);
    for (const ResourceChange& change : comparison.resources) {
        text += table_row(
            fmt::format("{0}{1}{0}", change.is_worse() ? "**" : "", resource_in_words(change.resource)),
            change.total, change.resource);
    }
    for (const ResourceChange& change : comparison.resources) {
        if (!has_moved(change) || change.resource.is_counted()) continue;
        text += fmt::format("\n| what changed in {}{}", resource_in_words(change.resource), columns);
        for (const auto& [heading, rows] : changes_in(change)) {
            for (const ChangeRow& row : first_of(rows, rows_in_a_comment))
                text +=
                    table_row(fmt::format("{} {}", heading, cell(row.name)), row.amounts, change.resource);
        }
    }
    text += '\n';
    const std::vector<std::string> gaps = gaps_in_words(comparison);
    for (const std::string& gap : first_of(gaps, max_remarks))
        text += fmt::format("- **Missing:** {}\n", prose(printable(gap, 500)));
    for (const std::string& note : notes_in_words(comparison))
        text += fmt::format("- **Note:** {}\n", prose(note));
    return fmt::format("{}- **Base:** {}\n- **New:** {}\n", text, code(run_in_words(comparison.base)),
                       code(run_in_words(comparison.next)));
}

const ComparisonFormat text_form("text", {".txt"}, render_text_form);
const ComparisonFormat markdown_form("markdown", {".md", ".markdown"}, render_markdown_form);

}  // namespace

std::string change_in_words(double amount, Resource resource) {
    return fmt::format("{}{}", std::round(amount) > 0 ? "+" : "",
                       amount_in_words(std::round(amount) + 0.0, resource));
}

std::string headline_of(const Comparison& comparison) {
    if (comparison.verdict == Outcome::inconclusive)
        return fmt::format("the {} run cannot show its peak", comparison.base.gaps.empty() ? "new" : "base");
    const auto moved = std::ranges::find_if(comparison.resources, has_moved);
    if (moved == comparison.resources.end()) return "no peak has risen by more than is allowed";
    const std::string text =
        fmt::format("the peak of {} {} from {} to {}{}", resource_in_words(moved->resource),
                    moved->is_worse() ? "rose" : "fell", amount_in_words(moved->total.base, moved->resource),
                    amount_in_words(moved->total.next, moved->resource), share_in_words(moved->total));
    return moved->is_worse() ? fmt::format("{}, where {} is allowed", text,
                                           change_in_words(moved->allowed, moved->resource))
                             : text;
}

std::vector<std::string> gaps_in_words(const Comparison& comparison) {
    std::vector<std::string> lines;
    for (const Report* report : {&comparison.base, &comparison.next}) {
        for (const std::string& gap : remarks_in_words(report->gaps))
            lines.push_back(
                fmt::format("in the {} run, {}", report == &comparison.base ? "base" : "new", gap));
    }
    return lines;
}

std::vector<std::string> notes_in_words(const Comparison& comparison) {
    const auto size_of = [](const Report& report) {
        const auto mains = std::ranges::count(report.processes, Role::main, &ProcessSummary::role);
        const std::string steps = count_in_words(mains > 0 ? report.processes.front().steps : 0, "step");
        return mains > 1 ? fmt::format("{} in {}", steps, count_in_words(mains, "process")) : steps;
    };
    const std::string base = size_of(comparison.base);
    const std::string next = size_of(comparison.next);
    if (base == next) return {};
    return {fmt::format("the base run has {}, and the new one {}", base, next)};
}

std::vector<std::pair<std::string_view, std::vector<ChangeRow>>> changes_in(const ResourceChange& change) {
    constexpr double least_share_of_part = 0.02;
    std::vector<std::pair<std::string_view, std::vector<ChangeRow>>> groups = {
        {"part", {}}, {"module", {}}, {"holder", {}}, {"line", {}}};
    for (const auto& [part, amounts] : change.parts) {
        if (!change.resource.is_counted() &&
            std::abs(amounts.change()) > least_share_of_part * std::abs(change.parts.front().second.change()))
            groups[0].second.push_back({peak_part_in_words(part, change.resource), amounts});
    }
    for (const auto& [name, amounts] : change.modules) groups[1].second.push_back({name, amounts});
    for (const auto& [path, amounts] : change.holders)
        groups[2].second.push_back({joined(path, " -> "), amounts});
    for (const LineChange& line : change.lines)
        groups[3].second.push_back(
            {fmt::format("{} ({})", folded_stack(line.frames).front(), line.domain.memory_words()),
             line.amounts});
    std::erase_if(groups, [](const auto& group) { return group.second.empty(); });
    return groups;
}

}  // namespace stepleak::analyzer

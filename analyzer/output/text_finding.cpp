#include "output/text_finding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/stacks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Style = Screen::Style;

constexpr std::size_t spark_width = 20;

std::string stretch_in_words(const Finding& finding) {
    if (finding.unit == Unit::second)
        return fmt::format("from {:.0f} s to {:.0f} s", finding.from, finding.to);
    return fmt::format("{}s {} to {}", name_of(finding.unit), count_in_words(std::max(finding.from, 1.0), ""),
                       count_in_words(finding.to, ""));
}

std::string standing(const Finding& finding) {
    if (finding.excuse) return excuse_in_words(finding).both();
    if (finding.gating) return "over the limit";
    return finding.as<Scattered>() != nullptr ? "each under the limit" : "under the limit";
}

}  // namespace

void FindingWriter::in_brief(const Finding& finding) {
    const bool has_place = !finding.sites.empty() && finding.as<Scattered>() == nullptr;
    const std::string place =
        has_place ? folded_stack(finding.sites.front().frames).front() : summary_in_words(finding);
    const std::string amount = fmt::format("   {:<19}", amount_in_words(finding));
    screen_.put(amount).put(fmt::format(" {}  [{}]", place, finding.id), Style::plain, amount.size() + 1);
    screen_
        .put(fmt::format("  ({})", standing(finding)), finding.gating ? Style::red : Style::dim,
             amount.size() + 1)
        .end_line();
}

void FindingWriter::in_full(std::size_t number, const Finding& finding) {
    screen_.put(fmt::format("{}. {}", number, summary_in_words(finding)), Style::bold)
        .put("  [" + finding.id + ']', Style::dim)
        .end_line();
    if (!finding.curve.empty()) {
        screen_.field("grows", fmt::format("{}  {}, {}", sparkline(finding.curve, spark_width),
                                           rate_in_words(finding.bytes_per_unit, finding.unit),
                                           stretch_in_words(finding)));
    }
    if (!finding.gating) screen_.field("passes", standing(finding));
    if (const std::string where = processes_in_words(finding); !where.empty()) screen_.field("where", where);
    holder(finding.holder);
    sites(finding);
    screen_.field("next", advice_in_words(finding));
}

// Names the ranks that have it, and the one that has far more of it than the others.
std::string FindingWriter::processes_in_words(const Finding& finding) const {
    std::vector<std::string> parts;
    std::map<int, double> by_rank;
    for (const Share& share : finding.shares) {
        const ProcessSummary& process = report_.processes.at(share.process);
        if (process.rank) by_rank[*process.rank] += share.bytes_per_unit;
    }
    if (std::string children = children_with(finding, report_); !children.empty())
        parts.push_back(std::move(children));
    if (rank_count_ < 2 || by_rank.empty()) return joined(parts, ", ");
    parts.push_back(by_rank.size() == rank_count_
                        ? fmt::format("all {} ranks", rank_count_)
                        : fmt::format("{} only, of {}", ranks_in_words(finding.ranks),
                                      count_in_words(static_cast<double>(rank_count_), "")));
    std::vector<double> rates;
    rates.reserve(by_rank.size());
    for (const auto& entry : by_rank) rates.push_back(entry.second);
    std::sort(rates.begin(), rates.end());
    const double usual = rates[(rates.size() - 1) / 2];
    std::vector<int> higher;
    for (const auto& [rank, rate] : by_rank) {
        if (rate > 2 * usual) higher.push_back(rank);
    }
    if (by_rank.size() > 1) parts.push_back(fmt::format("typically {} each", size_in_words(usual)));
    if (!higher.empty())
        parts.push_back(
            fmt::format("but up to {} on {}", size_in_words(rates.back()), ranks_in_words(higher)));
    return joined(parts, ", ");
}

void FindingWriter::holder(const Holder& holder) {
    if (holder.kind == HolderKind::unknown) return;
    std::string text = path_label(holder.path);
    if (holder.kind != HolderKind::python)
        text = fmt::format("{}{}{}", name_of(holder.kind), text.empty() ? "" : ": ", text);
    if (const std::string detail = detail_in_words(holder); !detail.empty())
        text += fmt::format(" ({})", detail);
    screen_.field("held by", text);
    for (const auto& path :
         std::span(holder.other_paths).first(std::min(holder.other_paths.size(), at_most(1)))) {
        screen_.field("and by", path_label(path));
    }
}

// The cause's stack, and the other lines that add to the finding.
void FindingWriter::sites(const Finding& finding) {
    const std::vector<const Site*> sites = telling_sites(finding);
    if (sites.empty()) return;
    const std::vector<std::string> lines = folded_stack(sites.front()->frames);
    screen_.field("allocated", lines.front());
    for (const std::string& line : std::span(lines).subspan(1)) screen_.field("", "-> " + line);
    std::vector<std::string> places;
    for (const Site* site : std::span(sites).subspan(1, std::min(sites.size() - 1, at_most(3))))
        places.push_back(folded_stack(site->frames).front());
    if (!places.empty()) screen_.field("also at", joined(places, ", "));
}

}  // namespace stepleak::analyzer

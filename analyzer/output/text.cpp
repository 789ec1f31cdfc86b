// The report as one screen of text.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <span>

#include "gate/verdict.hpp"
#include "output/accounts_text.hpp"
#include "output/advice.hpp"
#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/formats.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/stacks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// What fits one screen.
constexpr std::size_t max_full_findings = 2;
constexpr std::size_t max_brief_findings = 3;
constexpr std::size_t max_plateaus = 2;
constexpr std::size_t max_remarks = 3;

constexpr std::size_t spark_width = 20;

std::string stretch_in_words(const Finding& finding) {
    if (finding.unit == Unit::second)
        return fmt::format("from {:.0f} s to {:.0f} s", finding.from, finding.to);
    return fmt::format("{}s {} to {}", name_of(finding.unit), count_in_words(std::max(finding.from, 1.0), ""),
                       count_in_words(finding.to, ""));
}

std::string status_in_words(const Finding& finding) {
    if (finding.excuse) return excuse_in_words(finding).both();
    if (finding.gating) return "over the limit";
    return finding.as<Scattered>() != nullptr ? "each under the limit" : "under the limit";
}

std::string failure_in_words(int status, int signal) {
    if (signal == 0) return fmt::format("failed with status {}", status);
    return fmt::format("was ended by signal {} ({})", signal, ::strsignal(signal));
}

bool is_about_runs(const Remark& one) { return std::holds_alternative<remark::OtherRuns>(one); }

class TextReport {
public:
    TextReport(const Report& report, const RenderOptions& options)
        : report_(report), options_(options), screen_(options.terminal) {
        for (const ProcessSummary& process : report.processes) {
            if (process.role == Role::main && process.rank) ranks_.insert(*process.rank);
        }
    }

    std::string render() && {
        headline();
        other_runs();
        out_of_memory();
        findings();
        put_accounts(screen_, report_, options_.brief);
        if (!options_.brief) plateaus_and_method();
        if (!is_explained_by_failure()) {
            remarks("Missing: ", Style::yellow, report_.gaps);
            remarks("Warning: ", Style::yellow, report_.warnings);
        }
        remarks("Note: ", Style::bold, report_.notes);
        remarks("Unused suppression: ", Style::bold, report_.unused_suppressions);
        if (!options_.brief) screen_.put("Run: ", Style::bold).line(run_in_words(report_));
        next_command();
        return screen_.text();
    }

private:
    // The gaps would tell the user to run a job for longer that has just crashed.
    [[nodiscard]] bool is_explained_by_failure() const {
        return report_.verdict == Verdict::inconclusive &&
               (options_.job_status != 0 || options_.job_signal != 0);
    }

    [[nodiscard]] bool is_excused_leak(const Finding& finding) const {
        return finding.excuse && is_over_limit(finding, report_.limits);
    }

    [[nodiscard]] const ProcessSummary* main_process() const {
        const bool has_one = !report_.processes.empty() && report_.processes.front().role == Role::main;
        return has_one ? &report_.processes.front() : nullptr;
    }

    [[nodiscard]] std::string extent() const {
        const ProcessSummary* main = main_process();
        if (main == nullptr) return "no steps";
        std::vector<std::string> parts;
        if (main->steps > 0) parts.push_back(count_in_words(main->steps, "step"));
        if (main->trials > 1) parts.push_back(count_in_words(main->trials, "trial"));
        if (parts.empty()) parts.push_back(fmt::format("{:.1f} s", main->seconds));
        const std::string ranks = ranks_.size() > 1 ? " on " + count_in_words(ranks_.size(), "rank") : "";
        return joined(parts, " and ") + ranks;
    }

    void headline() {
        if (report_.verdict == Verdict::leak) {
            leak_headline();
        } else if (report_.verdict == Verdict::clean) {
            clean_headline();
        } else if (is_explained_by_failure()) {
            screen_.put("INCONCLUSIVE", Style::yellow)
                .put(fmt::format("  the job {} after {}",
                                 failure_in_words(options_.job_status, options_.job_signal), extent()));
        } else {
            screen_.put("INCONCLUSIVE", Style::yellow).put("  this run could have hidden a leak");
        }
        screen_.end_line();
    }

    void clean_headline() {
        std::vector<std::string> limits;
        limits.reserve(report_.sensitivity.size());
        for (const auto& entry : report_.sensitivity)
            limits.push_back(limit_in_words(report_.limits.overall.at(entry.first), entry.first));
        screen_.put("CLEAN", Style::green)
            .put(fmt::format("  no growth over {} in {}", joined(limits, " or "), extent()));
        const auto excused =
            std::ranges::count_if(report_.findings, [&](const Finding& one) { return is_excused_leak(one); });
        if (excused > 0) screen_.put(", apart from " + count_in_words(excused, "excused finding"));
    }

    void leak_headline() {
        std::set<int> ranks;
        for (const Finding& finding : report_.findings) {
            if (finding.gating) ranks.insert(finding.ranks.begin(), finding.ranks.end());
        }
        screen_.put("LEAK", Style::red)
            .put("  ")
            .put(leak_phrase(report_), Style::bold)
            .put(", in " + extent());
        if (ranks_.size() > 1 && !ranks.empty() && ranks.size() < ranks_.size()) {
            screen_.put(fmt::format(" ({} only)", ranks_in_words(std::vector(ranks.begin(), ranks.end()))));
        }
    }

    // Everything below would be taken for the wrong job's.
    void other_runs() {
        for (const Remark& warning : report_.warnings) {
            if (is_about_runs(warning))
                screen_.put("Which run: ", Style::yellow).line(remarks_in_words({&warning, 1}).front());
        }
    }

    void out_of_memory() {
        if (const ProcessSummary* failed = find_failed_process(report_))
            put_out_of_memory(screen_.end_line(), *failed);
    }

    void findings() {
        std::size_t full = 0;
        std::size_t brief = 0;
        std::size_t left_out = 0;
        for (const Finding& finding : report_.findings) {
            if (options_.everything || (finding.gating && full < (options_.brief ? 1 : max_full_findings))) {
                screen_.end_line();
                in_full(++full, finding);
            } else if (brief < max_brief_findings &&
                       (finding.gating || is_excused_leak(finding) || !options_.brief)) {
                if (brief++ == 0)
                    screen_.end_line().line(full > 0 ? "Also growing:" : "Growing:", Style::bold);
                in_brief(finding);
            } else {
                ++left_out;
            }
        }
        if (left_out > 0 && !options_.brief)
            screen_.line(fmt::format("   ... and {} more, which --all lists", left_out), Style::dim);
        if (full + brief > 0 || !options_.brief) screen_.end_line();
    }

    void in_brief(const Finding& finding) {
        const bool has_place = !finding.sites.empty() && finding.as<Scattered>() == nullptr;
        const std::string place =
            has_place ? folded_stack(finding.sites.front().frames).front() : summary_in_words(finding);
        const std::string amount = fmt::format("   {:<19}", amount_in_words(finding));
        screen_.put(amount).put(fmt::format(" {}  [{}]", place, finding.id), Style::plain, amount.size() + 1);
        screen_.line(fmt::format("  ({})", status_in_words(finding)),
                     finding.gating ? Style::red : Style::dim, amount.size() + 1);
    }

    void in_full(std::size_t number, const Finding& finding) {
        screen_.put(fmt::format("{}. {}", number, summary_in_words(finding)), Style::bold)
            .line("  [" + finding.id + ']', Style::dim);
        if (!finding.curve.empty()) {
            screen_.field("grows", fmt::format("{}  {}, {}", sparkline(finding.curve, spark_width),
                                               amount_in_words(finding), stretch_in_words(finding)));
        }
        if (const std::string others = other_uses_in_words(finding); !others.empty())
            screen_.field("and", others);
        if (const std::string why = why_it_gates(finding); !why.empty()) screen_.field("gates", why);
        if (!finding.gating) screen_.field("passes", status_in_words(finding));
        if (const std::string where = processes_in_words(finding); !where.empty())
            screen_.field("where", where);
        holder(finding.holder);
        if (const std::string holdings = holdings_in_words(finding); !holdings.empty())
            screen_.field("which has", holdings);
        sites(finding);
        screen_.field("next", advice_in_words(finding));
    }

    // Names the ranks that have it, and the one that has far more of it than the others.
    [[nodiscard]] std::string processes_in_words(const Finding& finding) const {
        std::vector<std::string> parts;
        std::map<int, double> by_rank;
        for (const Share& share : finding.shares) {
            const ProcessSummary& process = report_.processes.at(share.process);
            if (process.rank) by_rank[*process.rank] += share.bytes_per_unit;
        }
        if (std::string children = children_with(finding, report_); !children.empty())
            parts.push_back(std::move(children));
        const auto is_mains = [&](const Share& share) {
            return report_.processes.at(share.process).name.is_plain_main();
        };
        if (!parts.empty() && std::ranges::any_of(finding.shares, is_mains))
            parts.insert(parts.begin(), "the main process");
        if (ranks_.size() < 2 || by_rank.empty()) return joined(parts, ", ");
        parts.push_back(by_rank.size() == ranks_.size()
                            ? fmt::format("all {} ranks", ranks_.size())
                            : fmt::format("{} only, of {}", ranks_in_words(finding.ranks),
                                          count_in_words(ranks_.size(), "")));
        std::vector<double> rates;
        rates.reserve(by_rank.size());
        for (const auto& entry : by_rank) rates.push_back(entry.second);
        std::ranges::sort(rates);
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

    void holder(const Holder& holder) {
        if (holder.kind == HolderKind::unknown) return;
        std::string text = path_label(holder.path);
        if (text == "native memory") text.clear();
        if (holder.kind != HolderKind::python)
            text = fmt::format("{}{}{}", name_of(holder.kind), text.empty() ? "" : ": ", text);
        if (const std::string detail = detail_in_words(holder); !detail.empty())
            text += fmt::format(" ({})", detail);
        screen_.field("held by", text);
        for (const auto& path : first_of(holder.other_paths, options_.at_most(1))) {
            screen_.field("and by", path_label(path));
        }
    }

    void stack(std::string_view label, const std::vector<Frame>& frames) {
        const std::vector<std::string> lines = folded_stack(frames);
        screen_.field(label, lines.front());
        for (const std::string& line : std::span(lines).subspan(1)) screen_.field("", "-> " + line);
    }

    // The cause's stack, and the other lines that add to the finding.
    void sites(const Finding& finding) {
        const std::vector<const Site*> sites = significant_sites(finding);
        if (sites.empty()) return;
        const std::optional<Loser>& loser = finding.holder.loser;
        const bool is_lost_at_birth = loser && loser->is_birthplace;
        if (loser && !is_lost_at_birth) stack("lost at", loser->frames);
        const bool is_counted = sites.front()->domain.contents() == Contents::items;
        stack(is_lost_at_birth ? "lost at" : is_counted ? "made at" : "allocated", sites.front()->frames);
        if (const Frame* line = blamed_frame(sites.front()->frames); line != nullptr && !line->source.empty())
            screen_.field("source", line->source);
        std::vector<std::string> places;
        for (const Site* site : std::span(sites).subspan(1, std::min(sites.size() - 1, options_.at_most(3))))
            places.push_back(folded_stack(site->frames).front());
        if (!places.empty()) screen_.field("also at", joined(places, ", "));
    }

    void plateaus_and_method() {
        std::vector<std::string> plateaus;
        for (const Plateau& plateau : report_.levelled_off) {
            if (plateaus.size() == options_.at_most(max_plateaus)) break;
            plateaus.push_back(plateau_in_words(plateau));
        }
        if (!plateaus.empty()) screen_.put("Levelled off: ", Style::bold).line(joined(plateaus, ", ") + '.');

        std::vector<std::string> boundaries;
        const ProcessSummary* main = main_process();
        if (main != nullptr && main->steps > 0)
            boundaries.push_back(fmt::format("steps, which are {}", steps_in_words(main->boundaries)));
        if (main != nullptr && main->trials > 1)
            boundaries.push_back(fmt::format("trials, which start at {}", trials_in_words(main->boundaries)));
        if (report_.sensitivity.contains(Unit::second))
            boundaries.emplace_back("time, where no steps were found (stepleak_step() marks them)");
        if (!boundaries.empty()) screen_.put("Judged by: ", Style::bold).line(joined(boundaries, "; ") + '.');
    }

    void remarks(std::string_view label, Style style, Remarks all) {
        std::erase_if(all, is_about_runs);
        screen_.list(label, style, remarks_in_words(all), options_.at_most(max_remarks));
    }

    void next_command() {
        if (report_.verdict != Verdict::leak && !options_.brief) return;
        const std::string command =
            options_.brief ? fmt::format("stepleak report {}{}", dump_word(report_.dump), options_.arguments)
                           : why_line(report_.dump, report_.findings.front().id, options_.arguments);
        screen_.put("More: ", Style::bold).line(command, Style::plain, SIZE_MAX);
    }

    const Report& report_;
    const RenderOptions& options_;
    Screen screen_;
    std::set<int> ranks_;
};

const ReportFormat text_format("text", {}, render_text);

}  // namespace

std::string render_text(const Report& report, const RenderOptions& options) {
    return TextReport(report, options).render();
}

}  // namespace stepleak::analyzer

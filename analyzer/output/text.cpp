#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "gate/verdict.hpp"
#include "output/accounts_text.hpp"
#include "output/describe.hpp"
#include "output/formats.hpp"
#include "output/remarks.hpp"
#include "output/screen.hpp"
#include "output/text_finding.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Style = Screen::Style;

// What fits one screen.
constexpr std::size_t max_full_findings = 2;
constexpr std::size_t max_brief_findings = 3;
constexpr std::size_t max_plateaus = 2;
constexpr std::size_t max_remarks = 3;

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
        if (!options_.brief) background();
        if (!is_explained_by_failure()) {
            remarks("Missing: ", Style::yellow, report_.gaps);
            remarks("Warning: ", Style::yellow, report_.warnings);
        }
        remarks("Note: ", Style::bold, report_.notes);
        remarks("Unused suppression: ", Style::bold, report_.unused_suppressions);
        next_command();
        return screen_.text();
    }

private:
    [[nodiscard]] std::size_t at_most(std::size_t limit) const {
        return options_.everything ? SIZE_MAX : limit;
    }

    // The gaps would tell the user to run a job for longer that has just crashed.
    [[nodiscard]] bool is_explained_by_failure() const {
        return report_.verdict == Verdict::inconclusive && !options_.job_failure.empty();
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
        if (main->steps > 0) parts.push_back(count_in_words(static_cast<double>(main->steps), "step"));
        if (main->trials > 1) parts.push_back(count_in_words(static_cast<double>(main->trials), "trial"));
        if (parts.empty()) parts.push_back(fmt::format("{:.1f} s", main->seconds));
        const std::string ranks =
            ranks_.size() > 1 ? " on " + count_in_words(static_cast<double>(ranks_.size()), "rank") : "";
        return fmt::format("{}{}", joined(parts, " and "), ranks);
    }

    void headline() {
        if (report_.verdict == Verdict::leak) {
            leak_headline();
        } else if (report_.verdict == Verdict::clean) {
            clean_headline();
        } else if (is_explained_by_failure()) {
            screen_.put("INCONCLUSIVE", Style::yellow)
                .put(fmt::format("  the job {} after {}", options_.job_failure, extent()));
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
        if (excused > 0)
            screen_.put(", apart from " + count_in_words(static_cast<double>(excused), "excused finding"));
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
                screen_.put("Which run: ", Style::yellow)
                    .put(remarks_in_words({&warning, 1}).front())
                    .end_line();
        }
    }

    void out_of_memory() {
        if (const ProcessSummary* failed = find_failed_process(report_))
            put_out_of_memory(screen_.end_line(), *failed);
    }

    void findings() {
        FindingWriter writer(screen_, report_, ranks_.size(), options_.everything);
        std::size_t full = 0;
        std::size_t brief = 0;
        std::size_t left_out = 0;
        for (const Finding& finding : report_.findings) {
            if (options_.everything || (finding.gating && full < (options_.brief ? 1 : max_full_findings))) {
                screen_.end_line();
                writer.in_full(++full, finding);
            } else if (brief < max_brief_findings &&
                       (finding.gating || is_excused_leak(finding) || !options_.brief)) {
                if (brief++ == 0)
                    screen_.end_line().put(full > 0 ? "Also growing:" : "Growing:", Style::bold).end_line();
                writer.in_brief(finding);
            } else {
                ++left_out;
            }
        }
        if (left_out > 0 && !options_.brief)
            screen_.put(fmt::format("   ... and {} more, which --all lists", left_out), Style::dim)
                .end_line();
        if (full + brief > 0 || !options_.brief) screen_.end_line();
    }

    void background() {
        std::vector<std::string> plateaus;
        for (const Plateau& plateau : report_.levelled_off) {
            if (plateaus.size() == at_most(max_plateaus)) break;
            plateaus.push_back(plateau_in_words(plateau));
        }
        if (!plateaus.empty())
            screen_.put("Levelled off: ", Style::bold).put(joined(plateaus, ", ") + '.').end_line();

        std::vector<std::string> boundaries;
        const ProcessSummary* main = main_process();
        if (main != nullptr && main->steps > 0)
            boundaries.push_back(fmt::format("steps, which are {}", steps_in_words(main->boundaries)));
        if (main != nullptr && main->trials > 1)
            boundaries.push_back(fmt::format("trials, which start at {}", trials_in_words(main->boundaries)));
        if (report_.sensitivity.contains(Unit::second))
            boundaries.emplace_back("time, where no steps were found (stepleak_step() marks them)");
        if (!boundaries.empty())
            screen_.put("Judged by: ", Style::bold).put(joined(boundaries, "; ") + '.').end_line();

        std::vector<std::string> smallest;
        smallest.reserve(report_.sensitivity.size());
        for (const auto& [unit, bytes] : report_.sensitivity) smallest.push_back(rate_in_words(bytes, unit));
        if (!smallest.empty())
            screen_.put("Smallest leak this run could show: ", Style::bold)
                .put(joined(smallest, ", ") + '.')
                .end_line();
    }

    void remarks(std::string_view label, Style style, Remarks all) {
        std::erase_if(all, is_about_runs);
        const std::vector<std::string> lines = remarks_in_words(all);
        const std::size_t shown = std::min(lines.size(), at_most(max_remarks));
        for (const std::string& line : std::span(lines).first(shown))
            screen_.put(label, style).put(line).end_line();
        if (shown < lines.size())
            screen_.put(label, style)
                .put(fmt::format("{} more, which --all lists", lines.size() - shown))
                .end_line();
    }

    void next_command() {
        const bool can_explain = report_.verdict == Verdict::leak && !options_.brief;
        if (!can_explain && !options_.brief) return;
        const std::string dump = shell_word((report_.dump.starts_with('-') ? "./" : "") + report_.dump);
        const std::string command =
            can_explain
                ? fmt::format("stepleak why {} {}{}", dump, report_.findings.front().id, options_.arguments)
                : fmt::format("stepleak report {}{}", dump, options_.arguments);
        screen_.put("More: ", Style::bold).put(command, Style::plain, SIZE_MAX).end_line();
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

// GitHub's and GitLab's Markdown, for a job summary or a comment.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "output/describe.hpp"
#include "output/formats.hpp"
#include "output/markdown_text.hpp"
#include "output/provenance.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_remarks = 50;

std::string item(const Fact& fact) {
    return fmt::format("- **{}:** {}\n", fact.label, fact.is_code ? code(fact.text) : prose(fact.text));
}

std::string section(const Finding& finding, const Report& report) {
    const std::string_view state = finding.gating ? "Fails" : finding.excuse ? "Excused" : "Under the limits";
    std::string text = fmt::format("\n### {}: {}\n\n", state, prose(growth_phrase(finding, report)));
    for (const Fact& fact : facts_about(finding)) text += item(fact);
    text += item({"Id", finding.id, true});
    if (const std::string stack = stack_as_text(finding); !stack.empty()) {
        text += fmt::format("\n<details><summary>Stack</summary>\n\n{0}text\n{1}{0}\n\n</details>\n",
                            fence_for(stack, 3), stack);
    }
    return text;
}

std::string render_markdown(const Report& report, const RenderOptions& /*options*/) {
    std::string text = fmt::format("## stepleak: {}\n\n", name_of(report.verdict));
    text += report.verdict == Verdict::inconclusive ? "The run could not have shown a leak."
                                                    : verdict_sentence(report);
    text += "\n\n";

    text += item({"Run", run_in_words(report), true});
    const std::vector<Fact> remarks = remarks_on(report);
    std::size_t shown = 0;
    for (; shown < std::min(remarks.size(), max_remarks) && text.size() < max_comment_size / 4; ++shown)
        text += item(remarks[shown]);
    if (remarks.size() > shown) text += fmt::format("- and {} more\n", remarks.size() - shown);

    for (std::size_t i = 0; i < report.findings.size(); ++i) {
        const std::string next = section(report.findings[i], report);
        if (text.size() + next.size() > max_comment_size) {
            return fmt::format("{}\nThe JSON report has the other {}.\n", text,
                               count_in_words(report.findings.size() - i, "finding"));
        }
        text += next;
    }
    return text;
}

const ReportFormat markdown("markdown", {".md", ".markdown"}, render_markdown);

}  // namespace
}  // namespace stepleak::analyzer

// GitHub's and GitLab's Markdown, for a job summary or a comment.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "output/describe.hpp"
#include "output/formats.hpp"
#include "output/provenance.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// GitHub drops a job summary of more than 1 MiB.
constexpr std::size_t max_size = 500'000;
constexpr std::size_t max_text_size = 2000;
constexpr std::size_t max_remarks = 50;

// Longer than any run of backticks in the text, so that the text cannot end it.
std::string fence_for(std::string_view text, std::size_t least) {
    std::size_t run = 0;
    for (const char letter : text) {
        run = letter == '`' ? run + 1 : 0;
        least = std::max(least, run + 1);
    }
    std::string fence(least, '`');
    return fence;
}

std::string code(std::string_view printable_text) {
    const std::string fence = fence_for(printable_text, 1);
    return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", printable_text);
}

bool is_markup(std::string_view word) {
    return word.find_first_of("\\`*_[]<>&|~$@#!{}") != std::string_view::npos ||
           word.find(':') < word.size() - 1 || word.find("www.") != std::string_view::npos;
}

// The sentence's own comma stays outside.
std::string code_in_sentence(std::string_view words) {
    const std::size_t end = words.find_last_not_of(",;") + 1;
    return code(words.substr(0, end)).append(words.substr(end));
}

// Sites turn `@name`, `#12` and addresses into links after they have removed the escapes. Only code is safe,
// so each run of words with a character that means something becomes code.
std::string prose(std::string_view untrusted) {
    const std::string text = printable(untrusted, max_text_size);
    std::vector<std::string> parts;
    std::vector<std::string> run;
    const auto end_run = [&] {
        if (!run.empty()) parts.push_back(code_in_sentence(joined(run, " ")));
        run.clear();
    };
    for (const std::string_view word : split_at(text, " ")) {
        if (!is_markup(word)) end_run();
        (is_markup(word) ? run : parts).emplace_back(word);
    }
    end_run();
    return joined(parts, " ");
}

std::string item(const Fact& fact) {
    return fmt::format("- **{}:** {}\n", fact.label,
                       fact.is_code ? code(printable(fact.text, max_text_size)) : prose(fact.text));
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
    for (std::size_t i = 0; i < std::min(remarks.size(), max_remarks); ++i) text += item(remarks[i]);
    if (remarks.size() > max_remarks) text += fmt::format("- and {} more\n", remarks.size() - max_remarks);

    for (std::size_t i = 0; i < report.findings.size(); ++i) {
        if (text.size() > max_size) {
            return fmt::format("{}\nThe JSON report has the other {}.\n", text,
                               count_in_words(report.findings.size() - i, "finding"));
        }
        text += section(report.findings[i], report);
    }
    return text;
}

const ReportFormat markdown("markdown", {".md", ".markdown"}, render_markdown);

}  // namespace
}  // namespace stepleak::analyzer

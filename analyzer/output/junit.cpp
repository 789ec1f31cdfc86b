// JUnit XML: a test case for each finding, and one that says whether the run could have shown a leak.
#include <fmt/core.h>

#include <algorithm>

#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/formats.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// For text that is printable already, as XML has no way to write most control characters.
std::string escaped(std::string_view text) {
    std::string xml;
    for (const char letter : text) {
        const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
        xml += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
    }
    return xml;
}

std::string attribute(std::string_view name, std::string_view untrusted) {
    return fmt::format(" {}=\"{}\"", name, escaped(printable(untrusted)));
}

std::string element(std::string_view tag, std::string_view attributes, std::string_view text) {
    return fmt::format("      <{0}{1}>{2}</{0}>\n", tag, attributes, escaped(text));
}

std::string test_case(std::string_view attributes, std::string_view content) {
    return fmt::format("    <testcase classname=\"stepleak\"{}>\n{}    </testcase>\n", attributes, content);
}

// The name holds nothing that varies between runs, so that CI systems can follow a finding's history.
std::string finding_case(const Finding& finding, const Report& report) {
    std::string attributes = attribute("name", "finding " + finding.id);
    if (const Frame* frame = blamed_frame(finding); frame != nullptr && frame->user) {
        attributes += attribute("file", frame->file);
    }
    const std::string growth = growth_phrase(finding, report);
    const std::string details =
        fmt::format("{}\n{}{}", printable(growth), facts_as_text(finding), stack_as_text(finding));
    if (finding.gating) {
        return test_case(
            attributes,
            element("failure", attribute("type", "leak") + attribute("message", growth), details));
    }
    const std::string skipped =
        finding.excuse ? element("skipped", attribute("message", excuse_in_words(finding).reason), "") : "";
    return test_case(attributes, skipped + element("system-out", "", details));
}

bool is_incomplete(const Report& report) {
    return report.verdict == Verdict::inconclusive || !report.gaps.empty();
}

std::string run_case(const Report& report) {
    std::string remarks = fmt::format("Run: {}\n", printable(run_in_words(report)));
    for (const Fact& remark : remarks_on(report))
        remarks += fmt::format("{}: {}\n", remark.label, printable(remark.text));
    const std::string name = attribute("name", "the run could show a leak");
    if (!is_incomplete(report)) {
        return test_case(name, element("system-out", "", verdict_sentence(report) + "\n" + remarks));
    }
    const std::string why =
        report.gaps.empty() ? verdict_sentence(report) : remarks_in_words(report.gaps).front();
    return test_case(
        name, element("error", attribute("type", "inconclusive") + attribute("message", why), remarks));
}

std::string render_junit(const Report& report, const RenderOptions& /*options*/) {
    const auto is_skipped = [](const Finding& finding) { return finding.excuse && !finding.gating; };
    const std::string totals = fmt::format(
        R"(name="stepleak" tests="{}" failures="{}" errors="{}")", report.findings.size() + 1,
        std::ranges::count(report.findings, true, &Finding::gating), is_incomplete(report) ? 1 : 0);
    std::string cases = run_case(report);
    for (const Finding& finding : report.findings) cases += finding_case(finding, report);
    return fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0} skipped=\"{1}\">\n{2}"
        "  </testsuite>\n</testsuites>\n",
        totals, std::ranges::count_if(report.findings, is_skipped), cases);
}

const ReportFormat junit("junit", {".xml"}, render_junit);

}  // namespace
}  // namespace stepleak::analyzer

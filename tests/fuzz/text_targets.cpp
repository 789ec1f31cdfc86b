// What users write, and the shim's readers of text and tables that a job controls.
#include <algorithm>
#include <array>
#include <string>

#include "base/pattern.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "cpython/line_table.hpp"
#include "dump/secrets.hpp"
#include "findings/ids.hpp"
#include "gate/verdict.hpp"
#include "output/remarks.hpp"
#include "run/timeline.hpp"
#include "symbols/names.hpp"
#include "targets.hpp"

namespace stepleak::fuzz {
namespace {

using namespace analyzer;

Report report_with_a_leak() {
    Report report;
    report.processes.emplace_back().peak_bytes = 1 << 30;
    Finding& finding = report.findings.emplace_back();

    finding.bytes_per_unit = 8192;
    finding.shares = {{0, 8192, {{Domain(), 8192}}}};
    finding.holder = {HolderKind::python,
                      {{PathStep::Kind::object, "__main__.history"}, {PathStep::Kind::element}}};
    finding.objects = {{"torch.Tensor", 1, 8192, {}}};
    finding.sites.emplace_back().frames = {{FrameKind::python, "train", "train.py", "/job/train.py", 22}};
    assign_ids(report.findings);
    return report;
}

void read_quantities(std::string_view text) {
    using Parser = double (*)(std::string_view);
    const Parser rate = [](std::string_view words) { return parse_rate(words).amount; };
    const Parser span = [](std::string_view words) { return parse_span(words).amount; };
    const Parser size = [](std::string_view words) { return parse_size(words); };
    for (const Parser parse : {size, parse_share, parse_seconds, rate, span}) {
        attempt([&] {
            const double value = parse(text);
            require(value >= 0 && value < 1e300);
        });
    }
}

void read_moment(std::string_view text) {
    Process process;
    process.snapshots = {{1, Boundary::step, {}, 1, 1, 1000, {}},
                         {2, Boundary::mark, {}, 0, 1, 2000, "warm"}};
    process.info.step_kinds = {{1, {.id = 1, .name = "update", .count = 1}}};
    process.info.duration_ns = 2000;
    require(find_snapshot(process, make_timeline(process, {}), text) < process.snapshots.size());
}

}  // namespace

void fuzz_policy(Bytes input) {
    const std::string_view text = text_of(input);
    constexpr std::array<std::string_view, 2> domains = {"heap", "cuda_tensor"};
    Report report = report_with_a_leak();
    if (text.starts_with('{')) {
        excuse_known(report, parse_baseline(text, "baseline.json"));
    } else if (auto config =
                   parse_config(text, text.starts_with('[') ? "pyproject.toml" : "stepleak.toml", domains)) {
        suppress(report, config->suppressions, "2030-01-31");
        is_over_limit(report.findings.front(), config->limits);
    }
    for (const Remarks* remarks : {&report.notes, &report.warnings, &report.unused_suppressions})
        remarks_in_words(*remarks);
}

void fuzz_words(Bytes input) {
    const std::string_view text = text_of(input);
    require(printable(printable(text)) == printable(text));
    if (const std::size_t end = text.find('\n'); end != std::string_view::npos)
        occurs_in(text.substr(0, end), text.substr(end + 1));
    read_quantities(text);
    attempt([&] { read_moment(text); });
    short_function_name(text);

    shim::SecretMasker masker;
    masker.mask(text);
    require(masker.mask("--password=sesame").find("sesame") == std::string_view::npos);
    shim::line_in_pair_table(input, 1, static_cast<std::int64_t>(input.size()));
    shim::line_in_location_table(input, 1, static_cast<std::int64_t>(input.size()));
}

}  // namespace stepleak::fuzz

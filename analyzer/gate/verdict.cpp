#include "gate/verdict.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "account/peaks.hpp"
#include "findings/analysis.hpp"
#include "findings/ids.hpp"
#include "gate/gaps.hpp"
#include "gate/other_runs.hpp"
#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// Findings under the limit gate if together they pass it this many times.
constexpr double limits_together = 4;
constexpr double most_of_a_sum = 0.9;

constexpr std::size_t max_baseline_size = std::size_t{64} << 20;

void add_rank(Finding& finding, const ProcessSummary& process) {
    if (!process.rank) return;
    const auto place = std::ranges::lower_bound(finding.ranks, *process.rank);
    if (place == finding.ranks.end() || *place != *process.rank) finding.ranks.insert(place, *process.rank);
}

// One finding for each ceiling that any process has passed.
void add_breaches(const Dump& dump, std::span<const Ceiling> ceilings, Report& report) {
    std::vector<Finding> findings(ceilings.size());
    for (std::size_t index = 0; index < report.processes.size() && !ceilings.empty(); ++index) {
        const ProcessSummary& summary = report.processes[index];
        const Process process = dump.load(dump.members()[index]);
        for (const auto& [pool, water] : high_waters(process)) {
            for (std::size_t i = 0; i < ceilings.size(); ++i) {
                const bool is_for_all = ceilings[i].domain.empty();
                // Pools peak at different moments, so their peaks do not add up. The total is at least each
                // of them.
                const auto height = static_cast<double>(std::max(
                    water.bytes, is_for_all ? std::max(summary.peak_bytes, process.domain_peak) : 0));
                if (height <= ceilings[i].bytes || (!is_for_all && ceilings[i].domain != pool.domain.name()))
                    continue;
                Finding& finding = findings[i];
                finding.id = id_for("max-peak " + ceilings[i].domain);
                finding.topic = Breach{
                    std::max(height, finding.as<Breach>() != nullptr ? finding.as<Breach>()->bytes : 0),
                    ceilings[i].bytes};
                if (!is_for_all) finding.domains = {pool.domain};
                add_rank(finding, summary);
            }
        }
    }
    std::ranges::copy_if(findings, std::back_inserter(report.findings),
                         [](const Finding& one) { return one.as<Breach>() != nullptr; });
}

bool has_own_limit(const Finding& finding, const Limits& limits) {
    return finding.as<Drift>() != nullptr && limits.unexplained.contains(finding.unit);
}

// The largest of a process's small findings gate, until they make up most of the sum.
void gate_sums(Report& report) {
    struct Part {
        Finding* finding;
        double load;
    };
    std::map<std::pair<std::size_t, Unit>, std::vector<Part>> parts;
    for (Finding& finding : report.findings) {
        if (finding.gating || finding.excuse || has_own_limit(finding, report.limits)) continue;
        for (const Share& share : finding.shares) {
            parts[{share.process, finding.unit}].push_back(
                {&finding, report.limits.load(share.by_domain, finding.unit)});
        }
    }
    double highest = 0;
    for (auto& [key, list] : parts) {
        double total = 0;
        for (const Part& part : list) total += part.load;
        if (total <= limits_together) continue;
        highest = std::max(highest, total);
        std::stable_sort(list.begin(), list.end(),
                         [](const Part& a, const Part& b) { return a.load > b.load; });
        double gated = 0;
        for (auto part = list.begin(); part != list.end() && gated < most_of_a_sum * total; ++part) {
            part->finding->gating = true;
            gated += part->load;
        }
    }
    if (highest > 0) report.notes.emplace_back(remark::SumGates{highest});
}

// A user who has raised a limit has accepted such growth.
bool fills_within_hours(const Finding& finding, const Limits& limits) {
    return finding.seconds_left <= thresholds::max_seconds_to_fill &&
           finding.bytes_per_unit * (finding.to - finding.from) >= thresholds::min_drift_bytes &&
           !is_over_limit(finding, {}) &&
           limits.overall.at(finding.unit) <= Limits{}.overall.at(finding.unit);
}

// The shim takes object graphs for growth near the limits that it was told, so a later, tighter one finds
// none.
void note_missing_graphs(const Dump& dump, Report& report) {
    const auto lacks_holder = [&](const Finding& finding) {
        return finding.gating && !finding.sites.empty() && finding.holder.kind == HolderKind::unknown &&
               finding.as<Scattered>() == nullptr && is_over_limit(finding, report.limits) &&
               !is_over_limit(finding, {}) &&
               !dump.members()[finding.shares.front().process].info.property("python").empty();
    };
    if (std::ranges::any_of(report.findings, lacks_holder))
        report.notes.emplace_back(remark::Plain::limit_tighter_than_recorded);
}

}  // namespace

Policy load_policy(const std::string& config_path, const std::string& baseline_path, DomainNames domains) {
    Policy policy{load_config(config_path, domains), std::nullopt};
    if (!baseline_path.empty())
        policy.baseline =
            parse_baseline(read_text_file(baseline_path, "baseline", max_baseline_size), baseline_path);
    return policy;
}

bool is_over_limit(const Finding& finding, const Limits& limits) {
    // A breach only exists past its ceiling, and no steady growth of a count is allowed.
    if (finding.as<Breach>() != nullptr || finding.count_per_unit() > 0) return true;
    if (has_own_limit(finding, limits)) return finding.worst_rate() > limits.unexplained.at(finding.unit);
    if (finding.as<Drift>() != nullptr && finding.sites.empty())
        return finding.worst_rate() > limits.overall.at(finding.unit);
    const auto is_over = [&](const Share& share) { return limits.load(share.by_domain, finding.unit) > 1; };
    return finding.as<Scattered>() == nullptr && std::ranges::any_of(finding.shares, is_over);
}

Report judge(const Dump& dump, const Policy& policy) {
    const Config& config = policy.config;
    Report report = measure(dump, config.limits);
    find_gaps(dump, report);
    judge_other_runs(dump, policy, report);
    append(report.warnings, dump.symbolizer().missing());

    suppress(report, config.suppressions, fmt::format("{:%F}", fmt::gmtime(std::time(nullptr))));
    if (policy.baseline) excuse_known(report, *policy.baseline);
    add_breaches(dump, config.ceilings, report);
    if (!config.path.empty()) report.notes.emplace_back(remark::ConfigUsed{config.path});

    for (Finding& finding : report.findings) {
        const bool is_over = is_over_limit(finding, report.limits);
        finding.is_fast = !is_over && fills_within_hours(finding, report.limits);
        finding.gating = !finding.excuse && (is_over || finding.is_fast);
    }
    gate_sums(report);
    note_missing_graphs(dump, report);
    std::ranges::stable_sort(report.findings, std::greater{}, [&](const Finding& finding) {
        // Blocks without a stack are often a part of another finding, and give the user nothing to do.
        const bool is_untraced =
            finding.gating && !finding.sites.empty() && finding.sites.front().frames.empty();
        return std::tuple(finding.gating, !is_untraced, finding.gating ? -finding.seconds_left : 0,
                          finding.bytes_per_unit / std::max(report.limits.overall.at(finding.unit), 1.0));
    });
    if (!report.findings.empty() && report.findings.front().gating) {
        report.verdict = Verdict::leak;
    } else {
        report.verdict =
            report.gaps.empty() && !report.sensitivity.empty() ? Verdict::clean : Verdict::inconclusive;
    }
    return report;
}

}  // namespace stepleak::analyzer

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "detect/analysis.hpp"
#include "detect/findings.hpp"

namespace stepleak::analyzer {
namespace {

// Findings under the limit gate if together they pass it this many times.
constexpr double limits_together = 4;

// How many times its limit a process gains: the worst of the domains with their own limit and of the rest
// together.
double load_of(const Share& share, Unit unit, const Limits& limits) {
    const auto times = [](double bytes, double limit) { return bytes / std::max(limit, 1e-3); };
    double worst = 0;
    double rest = 0;
    for (std::size_t domain = 0; domain < format::domain_count; ++domain) {
        const auto own = limits.by_domain.find({static_cast<Domain>(domain), unit});
        if (own == limits.by_domain.end()) {
            rest += share.by_domain.at(domain);
        } else {
            worst = std::max(worst, times(share.by_domain.at(domain), own->second));
        }
    }
    return std::max(worst, times(rest, limits.overall.at(unit)));
}

double load_of(const Finding& finding, const Limits& limits) {
    double worst = 0;
    for (const Share& share : finding.shares) worst = std::max(worst, load_of(share, finding.unit, limits));
    return worst;
}

// The largest of a process's small findings gate, until they make up most of the sum.
void gate_sums(Report& report) {
    struct Part {
        Finding* finding;
        double load;
    };
    std::map<std::pair<std::size_t, Unit>, std::vector<Part>> parts;
    for (Finding& finding : report.findings) {
        if (finding.gating || finding.excuse) continue;
        for (const Share& share : finding.shares) {
            parts[{share.process, finding.unit}].push_back(
                {&finding, load_of(share, finding.unit, report.limits)});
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
        for (auto part = list.begin(); part != list.end() && gated < 0.9 * total; ++part) {
            part->finding->gating = true;
            gated += part->load;
        }
    }
    if (highest == 0) return;
    report.notes.push_back(
        fmt::format("findings that are each under the limit add up to {:.1f} times the limit in one process, "
                    "so they gate",
                    highest));
}

}  // namespace

bool is_over_limit(const Finding& finding, const Limits& limits) {
    return finding.summary != scattered_growth && load_of(finding, limits) > 1;
}

void judge(Report& report) {
    for (Finding& finding : report.findings) {
        finding.gating |= !finding.excuse && is_over_limit(finding, report.limits);
    }
    gate_sums(report);

    const auto importance = [&](const Finding& finding) {
        return std::tuple(finding.gating,
                          finding.bytes_per_unit / std::max(report.limits.overall.at(finding.unit), 1.0));
    };
    std::stable_sort(report.findings.begin(), report.findings.end(),
                     [&](const Finding& a, const Finding& b) { return importance(a) > importance(b); });

    if (!report.findings.empty() && report.findings.front().gating) {
        report.verdict = Verdict::leak;
    } else {
        report.verdict =
            report.gaps.empty() && !report.sensitivity.empty() ? Verdict::clean : Verdict::inconclusive;
    }
}

}  // namespace stepleak::analyzer

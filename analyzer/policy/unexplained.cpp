#include "policy/unexplained.hpp"

#include <fmt/core.h>

#include <map>
#include <set>
#include <vector>

#include "render/accounts_text.hpp"
#include "stepleak/checksum.hpp"

namespace stepleak::analyzer {
namespace {

struct Excess {
    Drift largest;
    std::map<std::size_t, double> by_process;
};

Finding finding_of(const Excess& excess, const Report& report) {
    const Drift& drift = excess.largest;
    const std::string name = fmt::format("unexplained {} {}", name_of(drift.kind), name_of(drift.unit));
    Finding finding;
    finding.id = fmt::format("{:08x}", format::crc32(std::vector<std::uint8_t>(name.begin(), name.end())));
    finding.unit = drift.unit;
    finding.from = drift.from;
    finding.to = drift.to;
    finding.summary = "Growth with no site: " + drift_in_words(drift);
    finding.advice = "look for the causes named above, or raise max-unexplained";
    std::set<int> ranks;
    for (const auto& [process, bytes] : excess.by_process) {
        finding.shares.push_back({process, bytes, {}});
        finding.bytes_per_unit += bytes;
        if (const std::optional<int> rank = report.processes[process].rank) ranks.insert(*rank);
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    return finding;
}

}  // namespace

void add_unexplained_findings(Report& report) {
    const std::map<Unit, double>& limits = report.limits.unexplained;
    std::map<std::pair<DriftKind, Unit>, Excess> excesses;
    for (std::size_t process = 0; process < report.processes.size(); ++process) {
        for (const Drift& drift : report.processes[process].accounts.drifts) {
            const auto limit = limits.find(drift.unit);
            if (!drift.is_in_bytes() || limit == limits.end() || drift.per_unit <= limit->second) continue;
            Excess& excess = excesses[{drift.kind, drift.unit}];
            if (drift.per_unit > excess.largest.per_unit) excess.largest = drift;
            excess.by_process[process] += drift.per_unit;
        }
    }
    for (const auto& [key, excess] : excesses) report.findings.push_back(finding_of(excess, report));
}

}  // namespace stepleak::analyzer

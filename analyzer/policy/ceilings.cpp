#include "policy/ceilings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "dump/cursor.hpp"
#include "model/process.hpp"
#include "render/words.hpp"
#include "stepleak/checksum.hpp"

namespace stepleak::analyzer {
namespace {

using DomainBytes = std::array<double, format::domain_count>;

std::size_t index_of(Domain domain) { return static_cast<std::size_t>(domain); }

// Snapshots count too, because a killed job may have written no peak record.
DomainBytes peaks_of(const Process& process) {
    std::vector<DomainBytes> gains(process.snapshots.size());
    for (const SiteHistory& site : process.sites) {
        std::int64_t before = 0;
        for (const Change& change : site.changes) {
            gains.at(change.snapshot)[index_of(site.domain)] +=
                static_cast<double>(change.live.bytes - before);
            before = change.live.bytes;
        }
    }
    DomainBytes live{};
    DomainBytes peaks{};
    for (const DomainBytes& gain : gains) {
        for (std::size_t i = 0; i < live.size(); ++i) peaks[i] = std::max(peaks[i], live[i] += gain[i]);
    }
    for (const DeferredRecord& record : process.records(format::Record::peak)) {
        const std::vector<std::uint8_t> payload = process.payload(record);
        Cursor fields(payload);
        double& peak = peaks[index_of(fields.choice(Domain::nccl))];
        fields.number();
        peak = std::max(peak, static_cast<double>(fields.number()));
    }
    return peaks;
}

// Domains peak at different moments, so their peaks do not add up. The total is at least each of them.
double height_under(const Ceiling& ceiling, const ProcessSummary& summary, const DomainBytes& peaks) {
    if (ceiling.domain) return peaks[index_of(*ceiling.domain)];
    return std::max(static_cast<double>(summary.peak_bytes), std::ranges::max(peaks));
}

Finding breach_of(const Ceiling& ceiling, double height, const std::set<int>& ranks) {
    const std::string name = fmt::format("max-peak {}", ceiling.domain ? name_of(*ceiling.domain) : "");
    const std::vector<std::uint8_t> bytes(name.begin(), name.end());
    Finding finding;
    finding.id = fmt::format("{:08x}", format::crc32(bytes));
    finding.gating = true;
    finding.peak = Breach{height, ceiling.bytes};
    finding.ranks.assign(ranks.begin(), ranks.end());
    if (ceiling.domain) finding.domains = {*ceiling.domain};
    finding.summary = fmt::format("The peak of {} is {}, over the ceiling of {}",
                                  ceiling.domain ? domain_in_words(*ceiling.domain) : "all memory",
                                  size_in_words(height), size_in_words(ceiling.bytes));
    finding.advice = "`stepleak peak` shows what was live then; reduce that, or raise max-peak";
    return finding;
}

}  // namespace

void enforce(Report& report, std::span<const Ceiling> ceilings) {
    if (ceilings.empty()) return;
    std::vector<DomainBytes> peaks;
    peaks.reserve(report.processes.size());
    for (const ProcessSummary& summary : report.processes)
        peaks.push_back(peaks_of(load_process(summary.path)));

    for (const Ceiling& ceiling : ceilings) {
        double highest = 0;
        std::set<int> ranks;
        for (std::size_t i = 0; i < peaks.size(); ++i) {
            const ProcessSummary& summary = report.processes[i];
            const double height = height_under(ceiling, summary, peaks[i]);
            highest = std::max(highest, height);
            if (height > ceiling.bytes && summary.rank) ranks.insert(*summary.rank);
        }
        if (highest > ceiling.bytes) report.findings.push_back(breach_of(ceiling, highest, ranks));
    }
}

}  // namespace stepleak::analyzer

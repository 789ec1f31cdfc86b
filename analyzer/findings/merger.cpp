#include "findings/merger.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "findings/ids.hpp"

namespace stepleak::analyzer {
namespace {

void add_share(std::vector<Share>& shares, const Share& share) {
    const auto same = std::find_if(shares.begin(), shares.end(),
                                   [&](const Share& other) { return other.process == share.process; });
    if (same == shares.end()) {
        shares.push_back(share);
        return;
    }
    same->bytes_per_unit += share.bytes_per_unit;
    for (const auto& [domain, bytes] : share.by_domain) same->by_domain[domain] += bytes;
}

bool read_the_same(const Site& a, const Site& b) {
    return a.domain == b.domain && std::equal(a.frames.begin(), a.frames.end(), b.frames.begin(),
                                              b.frames.end(), [](const Frame& x, const Frame& y) {
                                                  return x.line == y.line && x.function == y.function &&
                                                         base_name(x.file) == base_name(y.file);
                                              });
}

// The process with the best knowledge of the holder, or else the largest share, describes the finding.
void merge(Finding& into, Finding other) {
    const auto merit = [](const Finding& finding) {
        return std::tuple(!finding.excuse, finding.holder.kind != HolderKind::unknown, finding.worst_rate());
    };
    if (merit(other) > merit(into)) std::swap(into, other);
    if (other.excuse && !into.excuse) return;
    into.bytes_per_unit += other.bytes_per_unit;
    for (const Share& share : other.shares) add_share(into.shares, share);
    for (const Site& site : other.sites) {
        const auto same = std::find_if(into.sites.begin(), into.sites.end(),
                                       [&](const Site& own) { return read_the_same(own, site); });
        if (same == into.sites.end()) continue;
        same->bytes_per_unit += site.bytes_per_unit;
        same->blocks_per_unit += site.blocks_per_unit;
        if (same->device != site.device) same->device.reset();
    }
    for (const ObjectGrowth& object : other.objects) {
        const auto same =
            std::find_if(into.objects.begin(), into.objects.end(), [&](const ObjectGrowth& own) {
                return own.type == object.type && own.tensor.has_value() == object.tensor.has_value() &&
                       (!own.tensor || (own.tensor->shape == object.tensor->shape &&
                                        own.tensor->name == object.tensor->name));
            });
        if (same == into.objects.end()) continue;
        same->per_unit += object.per_unit;
        same->bytes_per_unit += object.bytes_per_unit;
    }
}

// Not every process has an object graph. Where one has, its holder stands for the same line in the others.
void adopt_holders(std::vector<Finding>& findings) {
    std::map<std::pair<Unit, std::string>, Finding*> held;
    for (Finding& finding : findings) {
        if (finding.holder.is_named()) held.try_emplace({finding.unit, line_of(finding)}, &finding);
    }
    for (Finding& finding : findings) {
        if (finding.holder.kind != HolderKind::unknown || line_of(finding).empty()) continue;
        const auto twin = held.find({finding.unit, line_of(finding)});
        if (twin != held.end()) merge(*twin->second, std::exchange(finding, {}));
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

// The path up to the container that gains. What follows leads to one example, which may differ by rank.
std::string container_signature(const Holder& holder) {
    const auto item = std::ranges::find_if(holder.path, &PathStep::is_any_item);
    return holder_signature(step_labels({holder.path.begin(), item}));
}

bool share_a_process(const Finding& a, const Finding& b) {
    std::set<std::size_t> processes;
    for (const Share& share : a.shares) processes.insert(share.process);
    return std::ranges::any_of(b.shares,
                               [&](const Share& share) { return processes.contains(share.process); });
}

// What one line adds to one container is one finding, whichever part of it each process took for its example.
void join_examples(std::vector<Finding>& findings) {
    std::map<std::tuple<Unit, std::string, std::string>, Finding*> containers;
    for (Finding& finding : findings) {
        if (!finding.holder.is_named()) continue;
        const auto [first, is_new] = containers.try_emplace(
            {finding.unit, line_of(finding), container_signature(finding.holder)}, &finding);
        if (!is_new && !share_a_process(*first->second, finding))
            merge(*first->second, std::exchange(finding, {}));
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

void list_ranks_and_domains(Finding& finding, const Report& report) {
    std::sort(finding.shares.begin(), finding.shares.end(),
              [](const Share& a, const Share& b) { return a.process < b.process; });
    std::set<int> ranks;
    std::map<Domain, double> rates;
    for (const Share& share : finding.shares) {
        if (const auto rank = report.processes.at(share.process).rank) ranks.insert(*rank);
        for (const auto& [domain, bytes] : share.by_domain) {
            if (bytes > 0) rates[domain] += bytes;
        }
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    for (const auto& entry : rates) finding.domains.push_back(entry.first);
    std::stable_sort(finding.domains.begin(), finding.domains.end(),
                     [&](const Domain& a, const Domain& b) { return rates[a] > rates[b]; });
}

}  // namespace

void Merger::add(Finding finding) {
    const std::string key = signature_of(finding) + (finding.holder.is_named() ? "" : line_of(finding));
    if (const auto same = findings_.find(key); same != findings_.end()) {
        merge(same->second, std::move(finding));
    } else {
        findings_.emplace(key, std::move(finding));
    }
}

std::vector<Finding> Merger::finish(const Report& report) && {
    std::vector<Finding> findings;
    findings.reserve(findings_.size());
    for (auto& entry : findings_) findings.push_back(std::move(entry.second));
    join_examples(findings);
    adopt_holders(findings);
    assign_ids(findings);
    for (Finding& finding : findings) list_ranks_and_domains(finding, report);
    return findings;
}

}  // namespace stepleak::analyzer

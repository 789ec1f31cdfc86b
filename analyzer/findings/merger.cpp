#include "findings/merger.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "findings/ids.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double overlap = 0.1;  // Of a process's life.

void add_share(std::vector<Share>& shares, const Share& share) {
    const auto same = std::find_if(shares.begin(), shares.end(),
                                   [&](const Share& other) { return other.process == share.process; });
    if (same == shares.end()) {
        shares.push_back(share);
        return;
    }
    same->bytes_per_unit += share.bytes_per_unit;
    for (const auto& [domain, bytes] : share.by_domain) same->by_domain[domain] += bytes;
    for (const auto& [resource, rate] : share.by_resource) same->by_resource[resource] += rate;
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
        return std::tuple(!finding.excuse, finding.holder.kind != HolderKind::unknown,
                          finding.holder.loser.has_value(), finding.worst_rate());
    };
    if (merit(other) > merit(into)) std::swap(into, other);
    if (other.excuse && !into.excuse) return;
    // Both must end, unless the other only lacks the graph that would say so.
    if (into.end && other.end) into.end->units_left = std::max(into.end->units_left, other.end->units_left);
    if (!other.end && other.holder.kind != HolderKind::unknown && other.worst_rate() > into.worst_rate() / 4)
        into.end.reset();
    into.bytes_per_unit += other.bytes_per_unit;
    into.pinned_per_unit += other.pinned_per_unit;
    for (const auto& [resource, rate] : other.by_resource) into.by_resource[resource] += rate;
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

bool share_a_process(const Finding& a, const Finding& b) {
    std::set<std::size_t> processes;
    for (const Share& share : a.shares) processes.insert(share.process);
    return std::ranges::any_of(b.shares,
                               [&](const Share& share) { return processes.contains(share.process); });
}

// Whether the innermost Python line of the second is one of the first's.
bool share_a_call(const Finding& held, const Finding& other) {
    const auto call_of = [](const Site& site) {
        const auto frame = std::ranges::find(site.frames, FrameKind::python, &Frame::kind);
        return frame != site.frames.end() ? label_of(*frame) : "";
    };
    return std::ranges::count(held.sites, call_of(other.sites.front()), call_of) > 0;
}

// A bound covers only what its graph showed: nothing else in that process, and nothing much larger in
// another.
bool can_stand_for(const Finding& held, const Finding& other) {
    constexpr double max_times_larger = 4;
    // In one process, a line such as `trainer.fit()` may have several causes below it.
    if (share_a_process(held, other) && other.worst_rate() > held.worst_rate() / max_times_larger &&
        !share_a_call(held, other))
        return false;
    return !held.end ||
           (!share_a_process(held, other) && other.worst_rate() <= max_times_larger * held.worst_rate());
}

// Not every process has an object graph. Where one has, its holder stands for the same line in the others.
void adopt_holders(std::vector<Finding>& findings) {
    std::map<std::pair<Unit, std::string>, Finding*> held;
    for (Finding& finding : findings) {
        if (finding.holder.is_named()) held.try_emplace({finding.unit, line_of(finding)}, &finding);
    }
    for (Finding& finding : findings) {
        if (finding.holder.kind != HolderKind::unknown || finding.as<Drift>() != nullptr ||
            line_of(finding).empty())
            continue;
        const auto twin = held.find({finding.unit, line_of(finding)});
        if (twin != held.end() && can_stand_for(*twin->second, finding))
            merge(*twin->second, std::exchange(finding, {}));
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

// The path up to the container that gains. What follows leads to one example, which may differ by rank.
std::string container_signature(const Holder& holder) {
    const auto item = std::ranges::find_if(holder.path, &PathStep::is_any_item);
    return holder_signature(step_labels({holder.path.begin(), item}));
}

bool share_a_line(const Finding& a, const Finding& b) {
    return std::ranges::any_of(b.sites, [&](const Site& site) {
        const Frame* own = blamed_frame(a.sites.front().frames);
        const Frame* other = blamed_frame(site.frames);
        return own == other || (own != nullptr && other != nullptr && own->line == other->line &&
                                base_name(own->file) == base_name(other->file));
    });
}

// What one line adds to one container is one finding, whichever part of it each process took for its example.
void join_examples(std::vector<Finding>& findings) {
    std::map<std::pair<Unit, std::string>, std::vector<Finding*>> containers;
    for (Finding& finding : findings) {
        if (!finding.holder.is_named()) continue;
        std::vector<Finding*>& known = containers[{finding.unit, container_signature(finding.holder)}];
        const auto same = std::ranges::find_if(known, [&](const Finding* one) {
            return !share_a_process(*one, finding) && share_a_line(*one, finding);
        });
        if (same != known.end()) {
            merge(**same, std::exchange(finding, {}));
        } else {
            known.push_back(&finding);
        }
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.shares.empty(); });
}

// Workers that are replaced in each epoch, or a rank and its restart, never grow at once. So a rank's rate is
// the most that its processes had together at any moment.
void count_concurrent_shares(Finding& finding, const Report& report) {
    std::map<std::pair<std::string_view, std::optional<int>>, std::multimap<double, double>> changes;
    double all = 0;
    for (const Share& share : finding.shares) {
        const ProcessSummary& process = report.processes.at(share.process);
        const double weight =
            share.bytes_per_unit > 0 ? share.bytes_per_unit : finding.count_in(share.by_resource);
        auto& of_rank = changes[{process.host, process.rank}];
        // One may start a moment before the last has ended.
        of_rank.emplace(seconds(process.start_ns) + process.seconds * overlap, weight);
        of_rank.emplace(seconds(process.start_ns) + process.seconds * (1 - overlap) + 1e-6, -weight);
        all += weight;
    }
    double at_once = 0;
    for (const auto& [rank, list] : changes) {
        double sum = 0;
        double most = 0;
        for (const auto& [time, change] : list) most = std::max(most, sum += change);
        at_once += most;
    }
    if (all <= 0 || at_once >= all * (1 - 1e-9)) return;
    const double factor = at_once / all;
    finding.bytes_per_unit *= factor;
    finding.pinned_per_unit *= factor;
    for (auto& [resource, rate] : finding.by_resource) rate *= factor;
    for (Site& site : finding.sites) {
        site.bytes_per_unit *= factor;
        site.blocks_per_unit *= factor;
    }
    for (ObjectGrowth& object : finding.objects) {
        object.per_unit *= factor;
        object.bytes_per_unit *= factor;
    }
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
    for (Finding& finding : findings) count_concurrent_shares(finding, report);
    assign_ids(findings);
    for (Finding& finding : findings) list_ranks_and_domains(finding, report);
    return findings;
}

}  // namespace stepleak::analyzer

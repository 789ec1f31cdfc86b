#include "findings/drift_findings.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_sites = 8;

// A line with less of a count may have been caught with a file open for the moment.
constexpr double min_share_of_count = 0.2;

struct Weighted {
    const SiteHistory* site;
    double weight;
};

// The heaviest first. The untraced site names no line, and is left out.
std::vector<Weighted> sites_of(const Process& process, const Lead& lead) {
    std::vector<Weighted> sites;
    for (const auto* histories : {&process.sites, &process.item_sites}) {
        for (const SiteHistory& site : *histories) {
            if (site.stack != 0 && lead.sites.contains(site.id))
                sites.push_back({&site, lead.sites.at(site.id)});
        }
    }
    std::ranges::stable_sort(sites, std::greater{}, &Weighted::weight);
    return sites;
}

double weight_of(std::span<const Weighted> sites) {
    double weight = 0;
    for (const Weighted& one : sites) weight += one.weight;
    return weight;
}

// `share` is the finding's part of the drift.
Finding make_finding(const Process& process, Symbolizer& symbolizer, const Lead& lead,
                     std::span<const Weighted> sites, double share) {
    const Drift& drift = lead.drift;
    const double rate = share * drift.per_unit;
    Finding finding;
    finding.topic = drift;
    std::tie(finding.unit, finding.from, finding.to) = std::tie(drift.unit, drift.from, drift.to);
    finding.curve = thin_curve(lead.series);
    finding.site_count = sites.size();
    finding.by_resource[drift.resource] = rate;
    DomainRates by_domain;
    for (const auto& [history, weight] : sites) {
        const double part = rate * weight / weight_of(sites);
        Site site{history->pool.domain, drift.resource.device, part, 0, {}};
        if (drift.resource.is_counted()) {
            // The last ones may not have been measured yet, so each is taken for the largest mean so far.
            double bytes_each = 0;
            for (const Change& change : history->changes) {
                if (change.snapshot >= drift.first && change.live.blocks > 0)
                    bytes_each = std::max(bytes_each, static_cast<double>(change.live.bytes) /
                                                          static_cast<double>(change.live.blocks));
            }
            site.blocks_per_unit = std::exchange(site.bytes_per_unit, part * bytes_each);
            if (site.bytes_per_unit > 0) finding.by_resource[{}] += site.bytes_per_unit;
        }
        by_domain[site.domain] += site.bytes_per_unit;
        if (finding.sites.size() == max_sites) continue;
        site.frames = symbolizer.frames(process, history->stack);
        finding.sites.push_back(std::move(site));
    }
    for (const auto& [resource, amount] : finding.by_resource)
        finding.bytes_per_unit += resource.is_counted() ? 0 : amount;
    finding.shares = {{0, finding.bytes_per_unit, std::move(by_domain), finding.by_resource}};
    if (lead.ceiling > 0) {
        double size = sites.empty() ? lead.ceiling - lead.series.front().bytes : 0;
        for (const Weighted& one : sites) size += static_cast<double>(one.site->at(drift.last).bytes);
        finding.end =
            End{End::Kind::touched_block, 0, size, (lead.ceiling - lead.series.back().bytes) / rate};
    }
    return finding;
}

bool share_a_line(const Finding& one, const Finding& other) {
    const Frame* line = other.sites.empty() ? nullptr : blamed_frame(other.sites.front().frames);
    return line != nullptr && std::ranges::any_of(one.sites, [&](const Site& site) {
               const Frame* frame = blamed_frame(site.frames);
               return frame != nullptr && label_of(*frame) == label_of(*line);
           });
}

// A process group starts its threads on another line than its communicator.
bool is_of_group(const Finding& finding, const Finding& counted) {
    const auto& patterns = rule_for(Sign::communicators)->patterns;
    return finding.as<Communicators>() != nullptr &&
           std::ranges::any_of(counted.sites.front().frames, [&](const Frame& frame) {
               return frame.file.ends_with(patterns[0]) &&
                      frame.function.find(patterns[1]) != std::string::npos;
           });
}

void add_counted(Finding counted, std::vector<Finding>& findings) {
    Finding* best = nullptr;
    for (Finding& finding : findings) {
        const bool can_join = finding.unit == counted.unit && !finding.excuse && !finding.end &&
                              finding.as<Scattered>() == nullptr &&
                              (share_a_line(finding, counted) || is_of_group(finding, counted));
        if (can_join && (best == nullptr || finding.bytes_per_unit > best->bytes_per_unit)) best = &finding;
    }
    if (best == nullptr) return findings.push_back(std::move(counted));
    Share& share = best->shares.front();
    for (const auto& [resource, rate] : counted.by_resource)
        share.by_resource[resource] = best->by_resource[resource] += rate;
    for (const auto& [domain, rate] : counted.shares.front().by_domain) share.by_domain[domain] += rate;
    share.bytes_per_unit = best->bytes_per_unit += counted.bytes_per_unit;
    best->site_count += counted.site_count;
    // A library's threads and files are a side effect of its much larger memory.
    const bool leads =
        best->as<Communicators>() == nullptr &&
        std::ranges::none_of(best->sites, [](const Site& site) { return site.device.has_value(); });
    best->sites.insert(leads ? best->sites.begin() : best->sites.end(), counted.sites.front());
}

// A library's cache of plans makes the driver load their kernels. False if no cache grows about as fast.
bool add_to_cache(const Drift& drift, std::vector<Finding>& findings) {
    const auto cache = std::ranges::find_if(findings, [&](const Finding& finding) {
        return finding.unit == drift.unit && finding.mechanism() == Mechanism::cache &&
               finding.as<Drift>() == nullptr && finding.bytes_per_unit >= drift.per_unit;
    });
    if (cache == findings.end()) return false;
    cache->shares.front().by_resource[drift.resource] = cache->by_resource[drift.resource] += drift.per_unit;
    cache->shares.front().bytes_per_unit = cache->bytes_per_unit += drift.per_unit;
    return true;
}

bool is_of_stacks(const Site& site) {
    return site.blocks_per_unit > 0 &&
           std::round(site.bytes_per_unit / site.blocks_per_unit) == format::thread_bytes;
}

void add_counts(const Subject& subject, const Lead& lead, std::vector<Finding>& findings) {
    std::map<std::string, std::vector<Weighted>> lines;
    for (const Weighted& one : sites_of(subject.process, lead))
        lines[place_of(subject, one.site->stack)].push_back(one);
    std::erase_if(lines, [&](const auto& line) {
        return weight_of(line.second) < min_share_of_count * lead.drift.gain();
    });
    double explained = 0;
    for (const auto& [place, sites] : lines) explained += weight_of(sites);
    for (const auto& [place, sites] : lines)
        add_counted(
            make_finding(subject.process, subject.symbolizer, lead, sites, weight_of(sites) / explained),
            findings);
    // Format 1 has a thread's line only with its stack.
    const auto has_the_stacks = [&](const Finding& finding) {
        return lead.drift.kind == DriftKind::threads && std::ranges::any_of(finding.sites, is_of_stacks);
    };
    if (lines.empty() && std::ranges::none_of(findings, has_the_stacks))
        findings.push_back(
            make_finding(subject.process, subject.symbolizer, lead, sites_of(subject.process, lead), 1));
}

}  // namespace

void add_drift_findings(const Subject& subject, std::span<const Lead> leads, const LoadParent& load_parent,
                        std::vector<Finding>& findings) {
    const auto piles_up_children = [](const Lead& lead) { return lead.drift.kind == DriftKind::processes; };
    for (const Lead& lead : leads) {
        const Drift& drift = lead.drift;
        const auto limit = subject.limits.unexplained.find(drift.unit);
        if (!drift.is_lasting &&
            (limit == subject.limits.unexplained.end() || drift.per_unit <= limit->second))
            continue;
        if (drift.kind == DriftKind::unrecorded && std::ranges::any_of(leads, piles_up_children)) continue;
        if (drift.resource.is_counted()) {
            add_counts(subject, lead, findings);
            continue;
        }
        if (drift.kind == DriftKind::device && add_to_cache(drift, findings)) continue;
        const bool is_parents = drift.kind == DriftKind::copy_on_write;
        const std::optional<Process> parent =
            is_parents && !lead.sites.empty() ? load_parent() : std::nullopt;
        const Process& process = parent ? *parent : subject.process;
        const std::vector sites = is_parents && !parent ? std::vector<Weighted>{} : sites_of(process, lead);
        findings.push_back(make_finding(process, subject.symbolizer, lead, sites, 1));
    }
}

}  // namespace stepleak::analyzer

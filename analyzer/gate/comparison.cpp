#include "gate/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "account/job_peaks.hpp"
#include "findings/analysis.hpp"
#include "gate/gaps.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double least_listed_bytes = 1e6;
constexpr double least_listed_share = 0.01;  // Of the largest change in the same list.
constexpr std::size_t max_listed = 20;

// Pools of threads follow the number of cores, which differs between the machines of one CI system.
constexpr double least_count_allowed = 64;

// A run that is too short to show a leak still shows its peak.
bool could_hide_a_peak(const Remark& gap) {
    if (const auto* about = std::get_if<remark::AboutProcess>(&gap)) {
        const auto* shortfall = std::get_if<remark::Shortfall>(&about->what);
        return !std::holds_alternative<remark::TooShort>(about->what) &&
               (shortfall == nullptr || *shortfall != remark::Shortfall::small_blocks_untraced);
    }
    return !std::holds_alternative<remark::Transfer>(gap) &&
           !std::holds_alternative<remark::LateGrowth>(gap) &&
           !std::holds_alternative<remark::RiseToTheEnd>(gap);
}

Report look_for_gaps(const Dump& dump) {
    Report report = measure(dump, {});
    find_gaps(dump, report);
    std::erase_if(report.gaps, std::not_fn(could_hide_a_peak));
    return report;
}

template <typename Key>
std::vector<std::pair<Key, Amounts>> side_by_side(const std::map<Key, double>& base,
                                                  const std::map<Key, double>& next) {
    std::map<Key, Amounts> both;
    for (const auto& [key, amount] : base) both[key].base = amount;
    for (const auto& [key, amount] : next) both[key].next = amount;
    std::vector<std::pair<Key, Amounts>> list(both.begin(), both.end());
    std::ranges::stable_sort(list, std::greater{},
                             [](const auto& entry) { return std::abs(entry.second.change()); });
    return list;
}

template <typename Key>
std::vector<std::pair<Key, Amounts>> main_changes(const std::map<Key, double>& base,
                                                  const std::map<Key, double>& next) {
    std::vector list = side_by_side(base, next);
    const double least = std::max(
        least_listed_bytes, list.empty() ? 0 : least_listed_share * std::abs(list.front().second.change()));
    std::erase_if(list, [&](const auto& entry) { return std::abs(entry.second.change()) < least; });
    list.erase(list.begin() + static_cast<std::ptrdiff_t>(std::min(list.size(), max_listed)), list.end());
    return list;
}

// Where a function has lost one line and gained one, that line was edited.
void follow_edited_lines(std::map<LineKey, LineAtPeak>& base, const std::map<LineKey, LineAtPeak>& next) {
    std::map<std::pair<Domain, std::string>, std::array<std::vector<LineKey>, 2>> unmatched;
    for (const auto& [key, line] : base) {
        if (!next.contains(key)) unmatched[{key.domain, key.function}][0].push_back(key);
    }
    for (const auto& [key, line] : next) {
        if (!base.contains(key)) unmatched[{key.domain, key.function}][1].push_back(key);
    }
    for (const auto& [function, keys] : unmatched) {
        if (keys[0].size() == 1 && keys[1].size() == 1)
            base[keys[1].front()] = base.extract(keys[0].front()).mapped();
    }
}

struct Side {
    const Dump& dump;
    std::map<Resource::Kind, JobPeak> peaks = find_job_peaks(dump);
    std::optional<std::pair<std::size_t, Process>> loaded{};

    std::vector<Frame> frames_of(const LineAtPeak& line) {
        if (!loaded || loaded->first != line.member)
            loaded.emplace(line.member, dump.load(dump.members().at(line.member)));
        return dump.symbolizer().frames(loaded->second, line.stack);
    }
};

// Parts that differ by no more than their doubt are both taken as the larger.
void level(Part part, JobPeak& base, JobPeak& next) {
    const double gap = next.parts[part] - base.parts[part];
    JobPeak& lower = gap > 0 ? base : next;
    if (std::abs(gap) <= std::max(base.doubt_of_remainder, next.doubt_of_remainder)) {
        lower.parts[part] += std::abs(gap);
        lower.total += std::abs(gap);
    }
    for (JobPeak* peak : {&base, &next})
        std::erase_if(peak->parts, [](const auto& entry) { return entry.second == 0; });
}

ResourceChange compare_resource(Resource::Kind kind, Side& old_side, Side& new_side, Allowance allowance) {
    JobPeak& base = old_side.peaks[kind];
    JobPeak& next = new_side.peaks[kind];
    for (const Part part : {Part::unexplained, Part::untouched}) level(part, base, next);
    ResourceChange change{{kind}, {base.total, next.total}};
    change.allowed = std::max(allowance.share * base.total,
                              change.resource.is_counted() ? least_count_allowed : allowance.bytes);
    change.parts = side_by_side(base.parts, next.parts);
    change.modules = main_changes(base.modules, next.modules);
    // A module whose change is all in one below it says nothing more.
    std::erase_if(change.modules, [all = change.modules](const auto& outer) {
        return std::ranges::any_of(all, [&](const auto& inner) {
            return inner.first.starts_with(outer.first + '.') &&
                   inner.second.change() / outer.second.change() > 0.95;
        });
    });
    change.holders = main_changes(base.holders, next.holders);
    follow_edited_lines(base.lines, next.lines);
    const auto bytes_of = [](const JobPeak& peak) {
        std::map<LineKey, double> bytes;
        for (const auto& [key, line] : peak.lines) bytes[key] = line.bytes;
        return bytes;
    };
    for (const auto& [key, amounts] : main_changes(bytes_of(base), bytes_of(next))) {
        change.lines.push_back({key.domain, amounts,
                                next.lines.contains(key) ? new_side.frames_of(next.lines.at(key))
                                                         : old_side.frames_of(base.lines.at(key))});
    }
    return change;
}

// A new run that was cut short has reached at least its peak, so it can be worse, and never better.
Comparison::Verdict judge(const Comparison& comparison) {
    using enum Comparison::Verdict;
    if (!comparison.base.gaps.empty()) return inconclusive;
    if (std::ranges::any_of(comparison.resources, &ResourceChange::is_worse)) return worse;
    if (!comparison.next.gaps.empty()) return inconclusive;
    return std::ranges::any_of(comparison.resources, &ResourceChange::is_better) ? better : same;
}

}  // namespace

Comparison compare(const Dump& base, const Dump& next, Allowance allowance) {
    Comparison comparison{{}, look_for_gaps(base), look_for_gaps(next), {}};
    Side old_side{base};
    Side new_side{next};
    std::set<Resource::Kind> kinds;
    for (const auto& [side, report] :
         {std::pair(&old_side, &comparison.base), std::pair(&new_side, &comparison.next)}) {
        for (const auto& [kind, peak] : side->peaks) kinds.insert(kind);
        if (!side->peaks.contains(Resource::Kind::host_memory) && report->gaps.empty())
            report->gaps.emplace_back(remark::EmptyDump{side->dump.path()});
    }
    for (const Resource::Kind kind : kinds)
        comparison.resources.push_back(compare_resource(kind, old_side, new_side, allowance));
    std::ranges::stable_sort(comparison.resources, std::greater{}, [](const ResourceChange& change) {
        return std::tuple(change.is_worse(), !change.resource.is_counted(),
                          change.resource.kind == Resource::Kind::device_memory);
    });
    comparison.verdict = judge(comparison);
    return comparison;
}

}  // namespace stepleak::analyzer

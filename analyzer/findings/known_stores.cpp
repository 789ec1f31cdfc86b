#include "findings/known_stores.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// Naming frames takes time, so only the fastest sites are looked at, unless a rule's own library is loaded.
constexpr std::size_t max_sites = 2048;

using ByStore = std::map<std::pair<const Rule*, Unit>, std::vector<Growth>>;

bool is_within_bounds(const Bound& bound, const Process& process, const std::vector<Growth>& growths) {
    double bytes = 0;
    double blocks = 0;
    for (const Growth& growth : growths) {
        const SiteHistory& site = *process.site(growth.site);
        bytes += static_cast<double>(site.at(growth.last).bytes);
        blocks += static_cast<double>(site.at(growth.last).blocks - site.at(growth.first).blocks);
    }
    return bytes <= bound.bytes && blocks <= bound.blocks;
}

bool can_apply(const Rule& rule, const Process& process) {
    const auto is_its_library = [&](const auto& entry) {
        return base_name(entry.second.path).starts_with(rule.library);
    };
    return rule.sign == Sign::store &&
           (rule.library.empty() || std::ranges::any_of(process.modules, is_its_library));
}

ByStore take_stores(const Subject& subject, std::vector<Growth>& growths, bool bounded) {
    std::vector<const Rule*> stores;
    for (const Rule& rule : rules()) {
        if (rule.is_bounded() == bounded && can_apply(rule, subject.process)) stores.push_back(&rule);
    }
    std::vector<Growth> candidates = growths;
    if (std::ranges::all_of(stores, &std::string_view::empty, &Rule::library)) {
        candidates.resize(std::min(growths.size(), stores.empty() ? 0 : max_sites));
        std::ranges::partial_sort_copy(growths, candidates, std::greater{}, &Growth::bytes_per_unit,
                                       &Growth::bytes_per_unit);
        std::erase_if(candidates, [&](const Growth& one) {
            return one.bytes_per_unit < subject.limits.smallest_reported(one.unit);
        });
    }
    ByStore found;
    for (const Growth& growth : candidates) {
        const SiteHistory& site = *subject.process.site(growth.site);
        if (site.pool.holds(Contents::arrays) || (!site.pool.is_on_host() && !site.pool.resource.device))
            continue;
        const std::vector<Frame> frames = subject.symbolizer.recorded_frames(subject.process, site.stack);
        const auto store =
            std::ranges::find_if(stores, [&](const Rule* rule) { return occurs_in(*rule, frames); });
        if (store != stores.end()) found[{*store, growth.unit}].push_back(growth);
    }
    std::erase_if(found, [&](const auto& entry) {
        return bounded && !is_within_bounds(entry.first.first->bound, subject.process, entry.second);
    });
    std::set<SiteId> taken;
    for (const auto& [store, own] : found)
        std::ranges::transform(own, std::inserter(taken, taken.end()), &Growth::site);
    std::erase_if(growths, [&](const Growth& growth) { return taken.contains(growth.site); });
    return found;
}

// The part of a rate that spares explain. The trend leaves out jumps and teeth, which the counts may have. So
// what the site's other blocks gained between the same two counts always remains.
double spare_part(double rate, std::int64_t spares_gain, std::int64_t whole_gain, double length) {
    if (length <= 0) return 0;
    const double of_spares = static_cast<double>(spares_gain) / length;
    const double of_others = static_cast<double>(whole_gain - spares_gain) / length;
    return std::max(std::min({rate, of_spares, rate - of_others}), 0.0);
}

// It compares the last count before the stretch with the last in it.
Growth growth_of_spares(const Subject& subject, Growth growth) {
    const auto& counts = subject.process.spares;
    struct Count {
        double position = 0;
        Live spare;
        Live whole;
    };
    const auto last_until = [&](SnapshotIndex limit) {
        const auto next = counts.upper_bound(limit);
        const auto& [snapshot, sites] = *(next == counts.begin() ? next : std::prev(next));
        const auto found = sites.find(growth.site);
        return Count{subject.timeline.position(subject.process, growth.unit, snapshot),
                     found != sites.end() ? found->second : Live{},
                     subject.process.site(growth.site)->at(snapshot)};
    };
    const Count first = last_until(growth.first);
    const Count last = last_until(growth.last);
    const auto part = [&](double rate, std::int64_t Live::* measure) {
        return spare_part(rate, last.spare.*measure - first.spare.*measure,
                          last.whole.*measure - first.whole.*measure, last.position - first.position);
    };
    growth.bytes_per_unit = part(growth.bytes_per_unit, &Live::bytes);
    growth.blocks_per_unit = part(growth.blocks_per_unit, &Live::blocks);
    return growth;
}

// Dead tuples and attribute names that the interpreter keeps for reuse share their sites with live objects.
// So the shim counts them now and then, and only their part is taken off a rate.
void drop_python_spares(const Subject& subject, std::vector<Growth>& growths) {
    if (subject.process.spares.empty()) return;
    for (const Growth& growth : std::exchange(growths, {})) {
        const Growth spare = growth_of_spares(subject, growth);
        Growth rest = growth;
        rest.bytes_per_unit -= spare.bytes_per_unit;
        rest.blocks_per_unit -= spare.blocks_per_unit;
        const double noise =
            std::min(thresholds::rate_error * growth.bytes_per_unit,
                     thresholds::spares_error_of_limit * subject.limits.overall.at(growth.unit));
        if (spare.bytes_per_unit <= noise) {
            growths.push_back(growth);
        } else if (rest.bytes_per_unit > noise) {
            growths.push_back(rest);
        }
    }
}

std::vector<Finding> findings_of(const Subject& subject, const ByStore& stores) {
    std::vector<Finding> findings;
    for (const auto& [key, growths] : stores) {
        const Rule& rule = *key.first;
        Draft draft{{}, &rule};
        draft.growths.resize(growths.size());
        std::iota(draft.growths.begin(), draft.growths.end(), 0);
        if (!rule.is_bounded()) draft.holder = keeper_in(rule);
        for (Finding& finding : make_findings(subject, growths, {draft})) {
            if (rule.is_bounded()) finding.excuse = Excuse{Excuse::Kind::bounded_store};
            findings.push_back(std::move(finding));
        }
    }
    return findings;
}

}  // namespace

std::vector<Finding> take_bounded_stores(const Subject& subject, std::vector<Growth>& growths) {
    const ByStore stores = take_stores(subject, growths, true);
    drop_python_spares(subject, growths);
    return findings_of(subject, stores);
}

std::vector<Finding> take_unbounded_stores(const Subject& subject, std::vector<Growth>& growths) {
    return findings_of(subject, take_stores(subject, growths, false));
}

void excuse_passing_call(Finding& finding) {
    const Holder& holder = finding.holder;
    if (holder.kind != HolderKind::python || holder.handle.reach != Handle::Reach::none || finding.excuse)
        return;
    for (const Rule* rule : rules_for(Sign::passing_call)) {
        // What the call's own object keeps stays when it returns.
        const auto is_in_call = [&](const HolderPath& path) {
            return path.size() > 1 && path[0].name.ends_with(rule->patterns.front()) &&
                   path[1].name != "self";
        };
        if (!is_in_call(holder.path) || !std::ranges::all_of(holder.other_paths, is_in_call) ||
            finding.curve.back().bytes > rule->bound.bytes)
            continue;
        finding.topic = rule;
        finding.excuse = Excuse{Excuse::Kind::bounded_store};
    }
}

}  // namespace stepleak::analyzer

#include "detect/python_spares.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "accounts/records.hpp"
#include "detect/bounded_buffers.hpp"

namespace stepleak::analyzer {
namespace {

// The counts and the trend cover slightly different stretches. A rest under both shares is that difference.
constexpr double noise_of_rate = 0.25;
constexpr double noise_of_limit = 1.0 / 16;

// The part of a rate that spares explain. The trend leaves out jumps and teeth, which the counts may have. So
// what the site's other blocks gained between the same two counts always remains.
double spare_part(double rate, std::int64_t spares_gain, std::int64_t whole_gain, double length) {
    if (length <= 0) return 0;
    const double of_spares = static_cast<double>(spares_gain) / length;
    const double of_others = static_cast<double>(whole_gain - spares_gain) / length;
    return std::max(std::min({rate, of_spares, rate - of_others}), 0.0);
}

// It compares the last count before the stretch with the last in it.
Growth growth_of_spares(const Subject& subject, const SpareCounts& counts, Growth growth) {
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

}  // namespace

std::vector<Finding> take_python_spares(const Subject& subject, std::vector<Growth>& growths) {
    const auto is_python = [&](const Growth& growth) {
        return subject.process.site(growth.site)->domain == Domain::python;
    };
    if (std::ranges::none_of(growths, is_python)) return {};
    const SpareCounts counts = read_spares(subject.process);
    if (counts.empty()) return {};

    std::map<Unit, std::vector<Growth>> spares;
    std::vector<Growth> rests;
    for (const Growth& growth : growths) {
        const Growth spare = growth_of_spares(subject, counts, growth);
        Growth rest = growth;
        rest.bytes_per_unit -= spare.bytes_per_unit;
        rest.blocks_per_unit -= spare.blocks_per_unit;
        const double noise = std::min(noise_of_rate * growth.bytes_per_unit,
                                      noise_of_limit * subject.limits.overall.at(growth.unit));
        if (spare.bytes_per_unit <= noise) {
            rests.push_back(growth);
        } else if (rest.bytes_per_unit <= noise) {
            spares[growth.unit].push_back(growth);
        } else {
            rests.push_back(rest);
            spares[growth.unit].push_back(spare);
        }
    }
    growths = std::move(rests);

    std::vector<Finding> findings;
    for (const auto& [unit, taken] : spares) {
        add_bounded_finding(subject, "Python's store of spare objects",
                            "it keeps 2,000 dead tuples of each length up to 20, and 4,096 attribute names",
                            taken, findings);
    }
    return findings;
}

}  // namespace stepleak::analyzer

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

// What the site's spares gained per unit, between the last counts before its stretch and in it.
Growth growth_of_spares(const Subject& subject, const SpareCounts& counts, Growth growth) {
    const auto last_until = [&](SnapshotIndex snapshot) {
        const auto next = counts.upper_bound(snapshot);
        return next == counts.begin() ? next : std::prev(next);
    };
    const auto position = [&](auto count) {
        return subject.timeline.position(subject.process, growth.unit, count->first);
    };
    const auto spare = [&](auto count) {
        const auto found = count->second.find(growth.site);
        return found != count->second.end() ? found->second : Live{};
    };
    const auto first = last_until(growth.first);
    const auto last = last_until(growth.last);
    const double length = position(last) - position(first);
    const auto rate = [&](std::int64_t gain, double most) {
        return length > 0 ? std::max(std::min(static_cast<double>(gain) / length, most), 0.0) : 0;
    };
    growth.bytes_per_unit = rate(spare(last).bytes - spare(first).bytes, growth.bytes_per_unit);
    growth.blocks_per_unit = rate(spare(last).blocks - spare(first).blocks, growth.blocks_per_unit);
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

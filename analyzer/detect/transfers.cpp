#include "detect/transfers.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace stepleak::analyzer {
namespace {

// The shim gives every larger block a site.
constexpr std::int64_t small_block = 16 << 10;

// What is left of a rate after this part of it has been taken off is within the error of the two estimates.
constexpr double all_of_it = 0.75;

bool comes_and_goes(const SiteHistory& site) {
    const auto is_small = [](const Change& change) {
        return change.live.bytes <= change.live.blocks * small_block;
    };
    const auto is_empty = [](const Change& change) { return change.live.blocks == 0; };
    return std::all_of(site.changes.begin(), site.changes.end(), is_small) &&
           std::any_of(site.changes.begin(), site.changes.end(), is_empty);
}

// The rates at which sites shrink from one snapshot to the other.
std::vector<double> declines(const Sampler& sampler, const Sites& sites, const Growth& stretch) {
    const Axis& axis = sampler.axis();
    const auto position = [&](SnapshotIndex snapshot) {
        return std::partition_point(axis.begin(), axis.end(),
                                    [&](const Tick& tick) { return tick.snapshot < snapshot; })
            ->position;
    };
    const auto decline = [&](const Sites& group) {
        return group.empty()
                   ? 0
                   : find_decline(sampler.sum(group), position(stretch.first), position(stretch.last));
    };
    std::vector<double> rates;
    Sites emptied;  // Each too rarely to be steady on its own.
    for (const SiteHistory* site : sites) {
        if (site->stack == 0) {
            rates.push_back(std::max(decline({site}), decline(with_audited_sites(*site, sites))));
        } else if (site->at(stretch.last).blocks < site->at(stretch.first).blocks) {
            rates.push_back(decline({site}));
            if (rates.back() == 0 && site->changes.size() <= 8) emptied.push_back(site);
        }
    }
    rates.push_back(decline(emptied));
    std::erase(rates, 0.0);
    return rates;
}

void scale(Growth& growth, double factor) {
    growth.bytes_per_unit *= factor;
    growth.blocks_per_unit *= factor;
}

// A decline goes to the growth that mirrors it. The rest are spread over all that remains.
void discount(const std::vector<Growth*>& growths, const std::vector<double>& rates) {
    double unmatched = 0;
    for (const double rate : rates) {
        const auto distance = [&](const Growth* growth) { return std::abs(growth->bytes_per_unit - rate); };
        Growth* nearest =
            *std::min_element(growths.begin(), growths.end(),
                              [&](const Growth* a, const Growth* b) { return distance(a) < distance(b); });
        if (distance(nearest) <= (1 - all_of_it) * rate) {
            scale(*nearest, 0);
        } else {
            unmatched += rate;
        }
    }
    double total = 0;
    for (const Growth* growth : growths) total += growth->bytes_per_unit;
    for (Growth* growth : growths) scale(*growth, unmatched >= all_of_it * total ? 0 : 1 - unmatched / total);
}

// The error of a sampled site's estimate is booked to the untraced site, where it wanders.
void drop_sampling_error(const Process& process, const std::vector<Growth*>& growths) {
    double total = 0;
    for (const Growth* growth : growths) total += growth->bytes_per_unit;
    for (Growth* growth : growths) {
        if (process.site(growth->site)->stack == 0 && growth->bytes_per_unit < total / 10) scale(*growth, 0);
    }
}

}  // namespace

Sites with_audited_sites(const SiteHistory& untraced, const Sites& others) {
    Sites sites = {&untraced};
    for (const SiteHistory* site : others) {
        if (site->stack != 0 && site->domain == untraced.domain && comes_and_goes(*site))
            sites.push_back(site);
    }
    return sites;
}

void discount_transfers(const Process& process, const Scales& scales, const Sites& others,
                        std::vector<Growth>& growths) {
    std::map<std::pair<Domain, Unit>, std::vector<Growth*>> groups;
    for (Growth& growth : growths)
        groups[{process.site(growth.site)->domain, growth.unit}].push_back(&growth);
    for (const auto& [key, group] : groups) {
        Sites neighbours = others;
        std::erase_if(neighbours,
                      [domain = key.first](const SiteHistory* site) { return site->domain != domain; });
        const Growth largest = **std::max_element(
            group.begin(), group.end(),
            [](const Growth* a, const Growth* b) { return a->bytes_per_unit < b->bytes_per_unit; });
        discount(group, declines(*scales.sampler(key.second), neighbours, largest));
        drop_sampling_error(process, group);
    }
    std::erase_if(growths, [](const Growth& growth) { return growth.bytes_per_unit <= 0; });
}

}  // namespace stepleak::analyzer

#include "trend/transfers.hpp"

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
        return (change.live.bytes + small_block - 1) / small_block <= change.live.blocks;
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

using Group = std::vector<Growth*>;

double rate_of(const Group& growths) {
    double total = 0;
    for (const Growth* growth : growths) total += growth->bytes_per_unit;
    return total;
}

bool mirrors(double growth, double decline) {
    return std::abs(growth - decline) <= (1 - all_of_it) * decline;
}

// What remains is dropped if it is within this share of the decline.
void take_off(const Group& growths, double decline, double error) {
    const double total = rate_of(growths);
    for (Growth* growth : growths)
        scale(*growth, total - decline > error * decline ? 1 - decline / total : 0);
}

// Gives each decline to the growth that mirrors it, and returns the sum of the others.
double discount_mirrored(const Group& growths, const std::vector<double>& rates, double error) {
    double unmatched = 0;
    for (const double rate : rates) {
        const auto distance = [&](const Growth* growth) { return std::abs(growth->bytes_per_unit - rate); };
        const auto nearest = std::ranges::min_element(growths, {}, distance);
        if (nearest != growths.end() && mirrors((*nearest)->bytes_per_unit, rate)) {
            take_off({*nearest}, rate, error);
        } else {
            unmatched += rate;
        }
    }
    return unmatched;
}

// Declines that nothing mirrors are spread over all that remains. Returns what is left of them.
double discount(const Group& growths, const std::vector<double>& rates) {
    const double unmatched = discount_mirrored(growths, rates, 1 - all_of_it);
    const double total = rate_of(growths);
    for (Growth* growth : growths) scale(*growth, unmatched >= all_of_it * total ? 0 : 1 - unmatched / total);
    return std::max(unmatched - total, 0.0);
}

// Two rates that nearly cancel leave little but their errors. The sum of the sites themselves has none,
// unless some of the memory came from blocks with no site, which are counted at their rounded size.
double net_growth(const Process& process, const Sampler& sampler, const Group& growths,
                  const Sites& neighbours, const Growth& stretch) {
    Sites sites;
    for (const Growth* growth : growths) sites.push_back(process.site(growth->site));
    for (const SiteHistory* site : neighbours) {
        const std::int64_t loss = site->at(stretch.first).bytes - site->at(stretch.last).bytes;
        if (loss > 0) sites.push_back(site);
        if (site->stack == 0 && loss > small_block) return 0;
    }
    const auto trend = find_trend(sampler.sum(sites), stretch.unit);
    return trend ? trend->bytes_per_unit : 0;
}

// Gives back part of what was taken off, in proportion, if the net growth shows that it was too much.
void restore(const Group& growths, const std::vector<Growth>& before, double net) {
    constexpr double least_share = 0.05;
    const double left = rate_of(growths);
    double taken = -left;
    for (const Growth& growth : before) taken += growth.bytes_per_unit;
    if (net - left <= least_share * taken || net - left >= taken) return;
    for (std::size_t i = 0; i < growths.size(); ++i) {
        const double kept = growths[i]->bytes_per_unit / before[i].bytes_per_unit;
        *growths[i] = before[i];
        scale(*growths[i], kept + (1 - kept) * (net - left) / taken);
    }
}

// Returns what is left of the domain's declines.
double discount_in_domain(const Process& process, const Sampler& sampler, const Group& growths,
                          const Sites& neighbours, const Growth& stretch) {
    std::vector<Growth> before;
    for (const Growth* growth : growths) before.push_back(*growth);
    const std::vector<double> rates = declines(sampler, neighbours, stretch);
    const double left = discount(growths, rates);
    if (!rates.empty() && !growths.empty())
        restore(growths, before, net_growth(process, sampler, growths, neighbours, stretch));
    return left;
}

// The error of a sampled site's estimate is booked to the untraced site, where it wanders.
void drop_sampling_error(const Process& process, const Group& growths) {
    const double total = rate_of(growths);
    for (Growth* growth : growths) {
        if (process.site(growth->site)->stack == 0 && growth->bytes_per_unit < total / 10) scale(*growth, 0);
    }
}

// An array becomes a tensor, say, and a forked child frees every kind of inherited block to its untraced
// heap. Only a mirror image counts here, so that using up a data set hides no smaller leak of another kind.
void discount_between_domains(Group growths, const std::vector<double>& rates) {
    constexpr double error = 0.1;  // A decline is measured to a step or two, in as few as 20.
    const double unmatched = discount_mirrored(growths, rates, error);
    std::ranges::stable_sort(growths, std::greater{}, &Growth::bytes_per_unit);
    Group largest;
    double total = 0;
    for (auto next = growths.begin(); next != growths.end() && total < (1 - error) * unmatched; ++next) {
        largest.push_back(*next);
        total += (*next)->bytes_per_unit;
    }
    if (mirrors(total, unmatched)) take_off(largest, unmatched, error);
}

void discount_in_unit(const Process& process, const Sampler& sampler, const Sites& others, const Group& all) {
    const auto largest = [](const Group& group) {
        return **std::ranges::max_element(group, {}, &Growth::bytes_per_unit);
    };
    const Growth largest_of_all = largest(all);
    std::map<Pool, std::pair<Group, Sites>> pools;
    for (Growth* growth : all) pools[process.site(growth->site)->pool].first.push_back(growth);
    for (const SiteHistory* site : others) pools[site->pool].second.push_back(site);

    Group on_host;
    std::vector<double> left_on_host;
    for (const auto& [pool, members] : pools) {
        const auto& [group, neighbours] = members;
        const Growth stretch = group.empty() ? largest_of_all : largest(group);
        const double left = discount_in_domain(process, sampler, group, neighbours, stretch);
        drop_sampling_error(process, group);
        if (!pool.is_on_host() || pool.holds(Contents::buffers) || pool.holds(Contents::communication))
            continue;
        on_host.insert(on_host.end(), group.begin(), group.end());
        if (left > 0) left_on_host.push_back(left);
    }
    discount_between_domains(on_host, left_on_host);
}

}  // namespace

Sites with_audited_sites(const SiteHistory& untraced, const Sites& others) {
    Sites sites = {&untraced};
    for (const SiteHistory* site : others) {
        if (site->stack != 0 && site->pool == untraced.pool && comes_and_goes(*site)) sites.push_back(site);
    }
    return sites;
}

void discount_transfers(const Process& process, const Scales& scales, const Sites& others,
                        std::vector<Growth>& growths) {
    std::map<Unit, Group> by_unit;
    for (Growth& growth : growths) by_unit[growth.unit].push_back(&growth);
    for (const auto& [unit, group] : by_unit) discount_in_unit(process, *scales.sampler(unit), others, group);
    std::erase_if(growths, [](const Growth& growth) { return growth.bytes_per_unit <= 0; });
}

}  // namespace stepleak::analyzer

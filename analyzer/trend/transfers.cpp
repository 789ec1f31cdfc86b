#include "trend/transfers.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;

// The shim gives every larger block a site.
constexpr std::int64_t small_block = 16 << 10;

// Its blocks are small, and at times it has none: they may have a site only during audits.
bool may_be_audited(const SiteHistory& site) {
    const auto is_small = [](const Change& change) {
        return (change.live.bytes + small_block - 1) / small_block <= change.live.blocks;
    };
    const auto is_empty = [](const Change& change) { return change.live.blocks == 0; };
    return std::ranges::all_of(site.changes, is_small) && std::ranges::any_of(site.changes, is_empty);
}

// The rates at which sites shrink from one snapshot to the other.
std::vector<double> declines(const Sampler& sampler, const Sites& sites, const Growth& stretch) {
    const auto position = [&](SnapshotIndex snapshot) {
        return std::ranges::lower_bound(sampler.axis(), snapshot, {}, &Tick::snapshot)->position;
    };
    const auto decline = [&](const Sites& group) {
        return find_decline(sampler.sum(group), position(stretch.first), position(stretch.last));
    };
    std::vector<double> rates;
    Sites emptied;  // Sites that shrink too seldom to show a trend; test their sum.
    for (const SiteHistory* site : sites) {
        if (site->stack == 0) {
            rates.push_back(std::max(decline({site}), decline(with_audited_sites(*site, sites))));
        } else if (site->at(stretch.last).blocks < site->at(stretch.first).blocks) {
            rates.push_back(decline({site}));
            if (rates.back() == 0 && site->changes.size() <= max_changes_of_rare_site)
                emptied.push_back(site);
        }
    }
    if (!emptied.empty()) rates.push_back(decline(emptied));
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

bool is_same_rate(double growth, double decline) {
    return std::abs(growth - decline) <= rate_error * decline;
}

// What remains is dropped if it is within this share of the decline.
void take_off(const Group& growths, double decline, double error) {
    const double total = rate_of(growths);
    for (Growth* growth : growths)
        scale(*growth, total - decline > error * decline ? 1 - decline / total : 0);
}

// Takes each decline off a growth of the same rate, and returns the sum of the others.
double discount_same_rates(const Group& growths, const std::vector<double>& rates, double error) {
    double unmatched = 0;
    for (const double rate : rates) {
        const auto distance = [&](const Growth* growth) { return std::abs(growth->bytes_per_unit - rate); };
        const auto nearest = std::ranges::min_element(growths, {}, distance);
        if (nearest != growths.end() && is_same_rate((*nearest)->bytes_per_unit, rate)) {
            take_off({*nearest}, rate, error);
        } else {
            unmatched += rate;
        }
    }
    return unmatched;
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
    const double left = rate_of(growths);
    double taken = -left;
    for (const Growth& growth : before) taken += growth.bytes_per_unit;
    if (net - left <= min_net_growth_share * taken || net - left >= taken) return;
    for (std::size_t i = 0; i < growths.size(); ++i) {
        const double kept = growths[i]->bytes_per_unit / before[i].bytes_per_unit;
        *growths[i] = before[i];
        scale(*growths[i], kept + (1 - kept) * (net - left) / taken);
    }
}

// Declines that match no growth are spread over all of the pool's. Returns what is left of them.
double discount_in_pool(const Process& process, const Sampler& sampler, const Group& growths,
                        const Sites& neighbours, const Growth& stretch) {
    std::vector<Growth> before;
    for (const Growth* growth : growths) before.push_back(*growth);
    const std::vector<double> rates = declines(sampler, neighbours, stretch);
    const double unmatched = discount_same_rates(growths, rates, rate_error);
    const double total = rate_of(growths);
    for (Growth* growth : growths)
        scale(*growth, unmatched >= (1 - rate_error) * total ? 0 : 1 - unmatched / total);
    if (!rates.empty() && !growths.empty())
        restore(growths, before, net_growth(process, sampler, growths, neighbours, stretch));
    return std::max(unmatched - total, 0.0);
}

// The error of a sampled site's estimate is counted at the untraced site, and can look like growth.
void drop_sampling_error(const Process& process, const Group& growths) {
    const double total = rate_of(growths);
    for (Growth* growth : growths) {
        if (process.site(growth->site)->stack == 0 && growth->bytes_per_unit < sampling_error * total)
            scale(*growth, 0);
    }
}

// An array becomes a tensor, say, and a forked child frees every kind of inherited block to its untraced
// heap. Only an equal rate counts here, so that using up a data set hides no smaller leak of another kind.
void discount_between_pools(Group growths, const std::vector<double>& rates) {
    const double unmatched = discount_same_rates(growths, rates, decline_error);
    std::ranges::stable_sort(growths, std::greater{}, &Growth::bytes_per_unit);
    Group largest;
    double total = 0;
    for (auto next = growths.begin(); next != growths.end() && total < (1 - decline_error) * unmatched;
         ++next) {
        largest.push_back(*next);
        total += (*next)->bytes_per_unit;
    }
    if (is_same_rate(total, unmatched)) take_off(largest, unmatched, decline_error);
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
        const double left = discount_in_pool(process, sampler, group, neighbours, stretch);
        drop_sampling_error(process, group);
        if (!pool.is_on_host() || pool.holds(Contents::buffers) || pool.holds(Contents::communication))
            continue;
        on_host.insert(on_host.end(), group.begin(), group.end());
        if (left > 0) left_on_host.push_back(left);
    }
    discount_between_pools(on_host, left_on_host);
}

}  // namespace

Sites with_audited_sites(const SiteHistory& untraced, const Sites& others) {
    Sites sites = {&untraced};
    for (const SiteHistory* site : others) {
        if (site->stack != 0 && site->pool == untraced.pool && may_be_audited(*site)) sites.push_back(site);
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

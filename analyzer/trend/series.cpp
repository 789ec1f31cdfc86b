#include "trend/series.hpp"

#include <array>
#include <bit>
#include <utility>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

// A sum with fewer changes than one in so many ticks is faster to sort than to write out for every tick.
constexpr std::size_t ticks_per_change = 8;
constexpr std::size_t changes_of_kept_sum = 2;  // For each snapshot. It then takes less memory than they do.
constexpr std::size_t changes_ahead = 64;       // Are fetched into the cache.

std::size_t count_changes(const Sites& sites) {
    std::size_t changes = 0;
    for (const SiteHistory* site : sites) changes += site->changes.size();
    return changes;
}

void add(Total& total, const Total& more) { total = {total.bytes + more.bytes, total.blocks + more.blocks}; }

// Integers add up faster. Only those of a damaged file wrap around.
std::vector<Total> add_up(const Sites& sites, std::size_t snapshots) {
    using Pair = std::array<std::uint64_t, 2>;
    std::vector<Pair> gains(snapshots);
    for (const SiteHistory* site : sites) {
        Pair before{};
        for (const Change& change : site->changes) {
            __builtin_prefetch(&change + changes_ahead);
            const auto live = std::bit_cast<Pair>(change.live);
            Pair& gain = gains[change.snapshot];
            gain = {gain[0] + live[0] - before[0], gain[1] + live[1] - before[1]};
            before = live;
        }
    }
    std::vector<Total> totals;
    totals.reserve(snapshots);
    Pair sum{};
    for (const Pair& gain : gains) {
        sum = {sum[0] + gain[0], sum[1] + gain[1]};
        const auto live = std::bit_cast<Live>(sum);
        totals.push_back({static_cast<double>(live.bytes), static_cast<double>(live.blocks)});
    }
    return totals;
}

Sample sample_of(double position, Live live) {
    return {position, static_cast<double>(live.bytes), static_cast<double>(live.blocks)};
}

void set_last(Series& series, const Sample& sample) {
    if (series.empty() || series.back().position != sample.position) series.emplace_back();
    series.back() = sample;
}

// Turns changes, by ascending position, into a series.
Series accumulate(const Series& changes) {
    Series series;
    series.reserve(changes.size());
    Sample total;
    for (const Sample& change : changes) {
        total = {change.position, total.bytes + change.bytes, total.blocks + change.blocks};
        set_last(series, total);
    }
    return series;
}

void add_changes(const Series& series, Series& changes) {
    Sample before;
    for (const Sample& sample : series) {
        const Sample change{sample.position, sample.bytes - before.bytes, sample.blocks - before.blocks};
        if (change.bytes != 0 || change.blocks != 0) changes.push_back(change);
        before = sample;
    }
}

// Moves past the samples above the level, and gives the highest. Inlined, GCC keeps that in memory.
[[gnu::noinline]] double pass_excursion(Series::const_reverse_iterator& sample,
                                        const Series::const_reverse_iterator& end, Measure measure,
                                        double level) {
    double top = level;
    sample = std::find_if(sample, end, [&](const Sample& one) {
        top = std::max(top, one.*measure);
        return one.*measure <= level;
    });
    return top;
}

// Keeps those that no other exceeds in both ways, by falling duration and rising height.
void keep_longest_and_highest(std::vector<Floor::Excursion>& excursions) {
    std::ranges::sort(excursions, std::greater{}, &Floor::Excursion::duration);
    std::vector<Floor::Excursion> kept;
    for (const auto& excursion : excursions) {
        if (kept.empty() || excursion.height > kept.back().height) kept.push_back(excursion);
    }
    excursions = std::move(kept);
}

}  // namespace

Sampler::Sampler(const Process& process, Axis axis) : process_(&process), axis_(std::move(axis)) {
    next_tick_.reserve(process.snapshots.size());
    for (std::uint32_t tick = 0; tick < axis_.size(); ++tick) {
        while (next_tick_.size() <= axis_[tick].snapshot) next_tick_.push_back(tick);
    }
}

std::vector<Total> Sampler::totals_of(const Sites& sites) const {
    Sites left = sites;
    std::ranges::sort(left);
    std::vector<const Sum*> parts;
    for (const Sum& sum : sums_) {
        if (!std::ranges::binary_search(left, sum.sites.front()) || !std::ranges::includes(left, sum.sites))
            continue;
        std::erase_if(left,
                      [&](const SiteHistory* site) { return std::ranges::binary_search(sum.sites, site); });
        parts.push_back(&sum);
    }
    std::vector<Total> totals = add_up(left, process_->snapshots.size());
    for (const Sum* part : parts) {
        for (std::size_t index = 0; index < totals.size(); ++index) add(totals[index], part->totals[index]);
    }
    // Any other site may be gone before the next call.
    const auto is_own = [&](const SiteHistory* site) { return process_->site(site->id) == site; };
    if (parts.empty() && count_changes(left) > changes_of_kept_sum * totals.size() &&
        std::ranges::all_of(left, is_own))
        sums_.push_back({std::move(left), totals});
    return totals;
}

Series Sampler::series(const SiteHistory& site) const {
    Series series(site.changes.size() + 2);
    series.front().position = axis_.front().position;
    std::size_t last = 0;
    std::uint32_t last_tick = 0;
    for (const Change& change : site.changes) {
        if (change.snapshot >= next_tick_.size()) break;
        __builtin_prefetch(&change + changes_ahead);
        const std::uint32_t tick = next_tick_[change.snapshot];
        last += std::exchange(last_tick, tick) != tick ? 1 : 0;
        series[last] = sample_of(axis_[tick].position, change.live);
    }
    series.resize(last + 1);
    set_last(series, {axis_.back().position, series.back().bytes, series.back().blocks});
    return series;
}

Series Sampler::sum(const Sites& sites) const {
    if (sites.size() == 1) return series(*sites.front());
    if (count_changes(sites) < axis_.size() / ticks_per_change) {
        Series sparse = {{axis_.front().position, 0, 0}, {axis_.back().position, 0, 0}};
        for (const SiteHistory* site : sites) add_changes(series(*site), sparse);
        std::ranges::sort(sparse, {}, &Sample::position);
        return accumulate(sparse);
    }
    return series(totals_of(sites));
}

Series Sampler::series(const std::vector<Total>& totals) const {
    Series series(axis_.size());
    std::size_t count = 0;
    for (const Tick& tick : axis_) {
        if (count == 0 || series[count - 1].position != tick.position) ++count;
        series[count - 1] = {tick.position, totals[tick.snapshot].bytes, totals[tick.snapshot].blocks};
    }
    series.resize(count);
    return series;
}

Series Sampler::lows(const Sites& sites, SnapshotIndex end) const {
    Series lows;
    for (const Tick& tick : axis_) lows.push_back({tick.position, 0, 0});
    for (const SiteHistory* site : sites) {
        auto change = site->changes.begin();
        Live live;
        for (std::size_t tick = 0; tick < axis_.size(); ++tick) {
            for (; change != site->changes.end() && change->snapshot <= axis_[tick].snapshot; ++change)
                live = change->live;
            Live low = live;
            const SnapshotIndex next = tick + 1 < axis_.size() ? axis_[tick + 1].snapshot : end;
            for (; change != site->changes.end() && change->snapshot <= next; ++change) {
                live = change->live;
                low = {std::min(low.bytes, live.bytes), std::min(low.blocks, live.blocks)};
            }
            lows[tick].bytes += static_cast<double>(low.bytes);
            lows[tick].blocks += static_cast<double>(low.blocks);
        }
    }
    return lows;
}

Floor::Floor(const Series& series, Measure measure)
    : start_(series.front().position), end_(series.back().position) {
    double level = series.back().*measure;
    double touched_at = end_;
    levels_.push_back({end_, level});
    for (auto sample = series.rbegin(); sample != series.rend(); ++sample) {
        if (const double top = pass_excursion(sample, series.rend(), measure, level); top > level) {
            levels_.back().position = std::prev(sample)->position;
            excursions_.push_back({touched_at - std::prev(sample)->position, top - level});
        }
        if (sample == series.rend()) break;
        if ((*sample).*measure < level) levels_.push_back({0, level = (*sample).*measure});
        levels_.back().position = touched_at = sample->position;
    }
    std::reverse(levels_.begin(), levels_.end());
    keep_longest_and_highest(excursions_);
    find_trusted_end();
    for (std::size_t i = 1; i < levels_.size() && levels_[i].position <= trusted_end_; ++i) {
        rises_.push_back({levels_[i].position, levels_[i].value - levels_[i - 1].value});
    }
}

void Floor::find_trusted_end() {
    trusted_end_ = end_;
    for (const Excursion& excursion : excursions_) {
        // To hide the rest from this level or a lower one, an excursion would have to be too high.
        const double too_low = levels_.back().value - thresholds::excursion_margin * excursion.height;
        const auto higher = std::ranges::upper_bound(levels_, too_low, {}, &Level::value);
        const double by_height = higher == levels_.begin() ? start_ : std::prev(higher)->position;
        trusted_end_ = std::min(trusted_end_, std::max(by_height, end_ - excursion.duration));
    }
}

}  // namespace stepleak::analyzer

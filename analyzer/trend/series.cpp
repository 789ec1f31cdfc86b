#include "trend/series.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace stepleak::analyzer {
namespace {

Sample sample_of(double position, Live live) {
    return {position, static_cast<double>(live.bytes), static_cast<double>(live.blocks)};
}

void set_last(Series& series, const Sample& sample) {
    if (!series.empty() && series.back().position == sample.position) series.pop_back();
    series.push_back(sample);
}

// Turns changes at any positions, in any order, into a series.
Series accumulate(Series changes) {
    std::sort(changes.begin(), changes.end(),
              [](const Sample& a, const Sample& b) { return a.position < b.position; });
    Series series;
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

}  // namespace

Sampler::Sampler(const Process& process, Axis axis) : axis_(std::move(axis)) {
    next_tick_.reserve(process.snapshots.size());
    for (std::uint32_t tick = 0; tick < axis_.size(); ++tick)
        next_tick_.resize(axis_[tick].snapshot + 1, tick);
}

Series Sampler::series(const SiteHistory& site) const {
    Series series = {{axis_.front().position, 0, 0}};
    for (const Change& change : site.changes) {
        if (change.snapshot >= next_tick_.size()) break;
        set_last(series, sample_of(axis_[next_tick_[change.snapshot]].position, change.live));
    }
    set_last(series, {axis_.back().position, series.back().bytes, series.back().blocks});
    return series;
}

Series Sampler::sum(std::span<const SiteHistory* const> sites) const {
    if (sites.size() == 1) return series(*sites.front());
    std::size_t changes = 0;
    for (const SiteHistory* site : sites) changes += site->changes.size();
    if (changes < axis_.size() / 8) {
        Series sparse = {{axis_.front().position, 0, 0}, {axis_.back().position, 0, 0}};
        for (const SiteHistory* site : sites) add_changes(series(*site), sparse);
        return accumulate(std::move(sparse));
    }
    Series dense(axis_.size());
    for (const SiteHistory* site : sites) {
        Live before;
        for (const Change& change : site->changes) {
            if (change.snapshot >= next_tick_.size()) break;
            Sample& sample = dense[next_tick_[change.snapshot]];
            sample.bytes += static_cast<double>(change.live.bytes - before.bytes);
            sample.blocks += static_cast<double>(change.live.blocks - before.blocks);
            before = change.live;
        }
    }
    Sample total;
    for (std::size_t tick = 0; tick < dense.size(); ++tick) {
        total = dense[tick] = {axis_[tick].position, total.bytes + dense[tick].bytes,
                               total.blocks + dense[tick].blocks};
    }
    return dense;
}

Series Sampler::lows(std::span<const SiteHistory* const> sites, SnapshotIndex end) const {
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

SnapshotIndex Sampler::snapshot_at(double position) const {
    const auto later = std::partition_point(axis_.begin(), axis_.end(),
                                            [&](const Tick& tick) { return tick.position <= position; });
    return (later == axis_.begin() ? later : std::prev(later))->snapshot;
}

}  // namespace stepleak::analyzer

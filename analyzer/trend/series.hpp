// The live bytes and blocks of sites over a run, and the part of them that stays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

#include "records/process.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {

struct Sample {
    double position = 0;  // In steps, trials or seconds.
    double bytes = 0;
    double blocks = 0;
};

// By ascending position, at any spacing. A value holds until the next sample, and the last sample ends the
// run.
using Series = std::vector<Sample>;

// Which of a sample's two values is meant.
using Measure = double Sample::*;

using Sites = std::vector<const SiteHistory*>;

// The last of some points at or before a position, or else the first. They ascend, and are not empty.
template <typename Point>
const Point& point_at(const std::vector<Point>& points, double position) {
    const auto later = std::ranges::upper_bound(points, position, {}, &Point::position);
    return *(later == points.begin() ? later : std::prev(later));
}

// What some sites have together, by snapshot.
struct Total {
    double bytes = 0;
    double blocks = 0;
};

// Reads sites at the ticks of an axis. A series has a sample only where its value changes, and at both ends,
// so the work grows with the size of the dump and not with sites times steps.
class Sampler {
public:
    // The axis is not empty.
    Sampler(const Process& process, Axis axis);

    [[nodiscard]] const Axis& axis() const { return axis_; }

    [[nodiscard]] Series series(const SiteHistory& site) const;
    [[nodiscard]] Series sum(const Sites& sites) const;
    [[nodiscard]] Series series(const std::vector<Total>& totals) const;
    [[nodiscard]] std::vector<Total> totals_of(const Sites& sites) const;

    // Goes through the values of the site's series, and stops at the first that fails.
    template <typename Test>
    [[nodiscard]] bool holds_at_each_tick(const SiteHistory& site, Test test) const {
        const auto tick_of = [&](std::size_t change) {
            const bool is_sampled =
                change < site.changes.size() && site.changes[change].snapshot < next_tick_.size();
            return is_sampled ? next_tick_[site.changes[change].snapshot] : axis_.size();
        };
        for (std::size_t i = 0; tick_of(i) < axis_.size(); ++i) {
            if (tick_of(i + 1) != tick_of(i) && !test(site.changes[i].live)) return false;
        }
        return true;
    }

    // The sum of each site's lowest value from each tick to the next, or to `end` after the last.
    [[nodiscard]] Series lows(const Sites& sites, SnapshotIndex end) const;

    [[nodiscard]] SnapshotIndex snapshot_at(double position) const {
        return point_at(axis_, position).snapshot;
    }

private:
    // A long run's changes do not fit the processor's cache, so sums of busy sites are kept, and larger sums
    // are made of them.
    struct Sum {
        Sites sites;  // Sorted.
        std::vector<Total> totals;
    };

    const Process* process_;
    Axis axis_;
    std::vector<std::uint32_t> next_tick_;  // By snapshot.
    mutable std::vector<Sum> sums_;
};

// The floor of a series at a position is the lowest value from there on: what was live then and never went
// away. It only rises. Whatever lies above it was transient.
class Floor {
public:
    struct Rise {
        double position = 0;
        double gain = 0;
    };

    // A time above the floor, such as while garbage waits for a collection.
    struct Excursion {
        double duration = 0;
        double height = 0;
    };

    // The series is not empty.
    Floor(const Series& series, Measure measure);

    [[nodiscard]] double start() const { return start_; }
    [[nodiscard]] double end() const { return end_; }
    [[nodiscard]] double length() const { return end_ - start_; }
    [[nodiscard]] double at(double position) const { return point_at(levels_, position).value; }
    [[nodiscard]] double gain(double from, double to) const { return at(to) - at(from); }

    // Near the end the floor cannot tell a leak from an excursion that has not ended yet. It is trusted up to
    // where every excursion so far would be too short or too low to explain what follows.
    [[nodiscard]] double trusted_end() const { return trusted_end_; }

    // Up to trusted_end().
    [[nodiscard]] const std::vector<Rise>& rises() const { return rises_; }

    // Only those that no other exceeds in both duration and height.
    [[nodiscard]] const std::vector<Excursion>& excursions() const { return excursions_; }

    // The height of the highest excursion.
    [[nodiscard]] double swing() const { return excursions_.empty() ? 0 : excursions_.back().height; }

private:
    struct Level {
        double position = 0;
        double value = 0;
    };

    void find_trusted_end();

    double start_ = 0;
    double end_ = 0;
    double trusted_end_ = 0;
    std::vector<Level> levels_;
    std::vector<Rise> rises_;
    std::vector<Excursion> excursions_;
};

}  // namespace stepleak::analyzer

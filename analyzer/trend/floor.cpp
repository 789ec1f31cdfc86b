#include "trend/floor.hpp"

#include <algorithm>
#include <iterator>

namespace stepleak::analyzer {
namespace {

// A coming excursion may be this much higher than one that was seen.
constexpr double height_margin = 2;

// Orders them by falling duration and rising height.
void drop_dominated(std::vector<Floor::Excursion>& excursions) {
    std::sort(excursions.begin(), excursions.end(),
              [](const auto& a, const auto& b) { return a.duration > b.duration; });
    std::vector<Floor::Excursion> kept;
    for (const auto& excursion : excursions) {
        if (kept.empty() || excursion.height > kept.back().height) kept.push_back(excursion);
    }
    excursions = std::move(kept);
}

}  // namespace

Floor::Floor(const Series& series, Measure measure)
    : start_(series.front().position), end_(series.back().position) {
    double level = series.back().*measure;
    double touched_at = end_;
    Excursion excursion;
    levels_.push_back({end_, level});
    for (std::size_t index = series.size(); index-- > 0;) {
        const Sample& sample = series[index];
        const double value = sample.*measure;
        if (value > level) {
            excursion = {touched_at - sample.position, std::max(excursion.height, value - level)};
        } else {
            if (excursion.height > 0) excursions_.push_back(excursion);
            if (value < level) levels_.push_back({0, value});
            excursion = {};
            level = value;
            touched_at = sample.position;
        }
        levels_.back().position = sample.position;
    }
    if (excursion.height > 0) excursions_.push_back(excursion);
    std::reverse(levels_.begin(), levels_.end());
    drop_dominated(excursions_);
    find_trusted_end();
    for (std::size_t i = 1; i < levels_.size() && levels_[i].position <= trusted_end_; ++i) {
        rises_.push_back({levels_[i].position, levels_[i].value - levels_[i - 1].value});
    }
}

void Floor::find_trusted_end() {
    trusted_end_ = end_;
    for (const Excursion& excursion : excursions_) {
        const double out_of_reach = levels_.back().value - height_margin * excursion.height;
        const auto within_reach = std::partition_point(
            levels_.begin(), levels_.end(), [&](const Level& level) { return level.value <= out_of_reach; });
        const double by_height = within_reach == levels_.begin() ? start_ : std::prev(within_reach)->position;
        trusted_end_ = std::min(trusted_end_, std::max(by_height, end_ - excursion.duration));
    }
}

double Floor::at(double position) const {
    const auto later = std::partition_point(levels_.begin(), levels_.end(),
                                            [&](const Level& level) { return level.position <= position; });
    return (later == levels_.begin() ? later : std::prev(later))->value;
}

double Floor::swing() const { return excursions_.empty() ? 0 : excursions_.back().height; }

}  // namespace stepleak::analyzer

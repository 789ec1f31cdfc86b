#include <vector>

#include "trend/stretch.hpp"

namespace stepleak::analyzer {
namespace {

using Rises = std::vector<Floor::Rise>;

double pause_before(const Rises& rises, std::size_t i) { return rises[i].position - rises[i - 1].position; }

bool is_near(double value, double expected, double factor) {
    return value > expected / factor && value < expected * factor;
}

// The room that one rise makes is filled during the pause after it, always at the same rate.
std::optional<Stretch> at_one_fill_rate(const Rises& rises) {
    const std::size_t last = rises.size() - 1;
    const auto fill_rate = [&](std::size_t i) { return rises[i - 1].gain / pause_before(rises, i); };
    const auto fits = [&](std::size_t i) {
        const double factor = rises[i].gain / rises[i - 1].gain;
        return is_near(fill_rate(i), fill_rate(last), 1.6) && factor >= 1 && factor <= 4.5;
    };
    std::size_t first = last;
    double filled = 0;
    while (first > 0 && fits(first)) filled += rises[--first].gain;
    if (last - first < 3) return std::nullopt;
    const double from = rises[first].position;
    return Stretch{from, rises[last].position, filled / (rises[last].position - from), last - first + 1};
}

// A buffer that starts large grows only a few times. Three are enough if its size and its pauses grow by one
// factor.
std::optional<Stretch> by_one_factor(const Floor& floor) {
    const Rises& rises = floor.rises();
    const std::size_t last = rises.size() - 1;
    const auto size = [&](std::size_t i) { return floor.at(rises[i].position); };
    if (size(last - 2) <= 0) return std::nullopt;
    const double factor = size(last) / size(last - 1);
    const bool fits = factor >= 1.4 && is_near(size(last - 1) / size(last - 2), factor, 1.03) &&
                      is_near(pause_before(rises, last) / pause_before(rises, last - 1), factor, 1.2);
    if (!fits) return std::nullopt;
    return Stretch{rises[last - 2].position, rises[last].position,
                   rises[last - 1].gain / pause_before(rises, last), 3};
}

}  // namespace

std::optional<Stretch> find_geometric_stretch(const Floor& floor, Unit unit) {
    // A sweep over ever wider models has the same shape.
    if (floor.rises().size() < 3 || unit == Unit::trial) return std::nullopt;
    std::optional<Stretch> stretch = at_one_fill_rate(floor.rises());
    if (!stretch) stretch = by_one_factor(floor);
    if (!stretch || floor.end() - stretch->from < min_length(unit, floor.end() - floor.start()))
        return std::nullopt;
    const double next_pause = floor.rises().back().gain / stretch->rate;
    const bool is_overdue =
        floor.end() - stretch->to > next_pause + slack(unit, stretch->to - stretch->from, next_pause);
    return is_overdue ? std::nullopt : stretch;
}

}  // namespace stepleak::analyzer

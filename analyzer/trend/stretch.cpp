#include "trend/stretch.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

namespace stepleak::analyzer {
namespace {

using Rise = Floor::Rise;
using Rises = std::span<const Rise>;

// Rises smaller than this part of a stretch's gain are pooled, so that a trickle cannot keep a finished climb
// alive.
constexpr double resolution = 1.0 / 128;

// Shares of the stretch's length or gain.
constexpr double max_pause = 0.55;
constexpr double max_bend = 0.3;
constexpr double max_bend_of_few = 0.15;
constexpr double max_early_gain = 0.625;
constexpr double max_early_gain_after_fading = 0.54;

// With fewer rises than this, chance alone could have lined them up.
constexpr std::size_t many_rises = 6;

// A size must occur three times to count in full, which keeps one-off jumps out of the rate.
std::vector<Rise> without_outliers(std::vector<Rise> rises) {
    if (rises.size() < 3) return rises;
    std::vector<double> gains;
    gains.reserve(rises.size());
    for (const Rise& rise : rises) gains.push_back(rise.gain);
    std::nth_element(gains.begin(), gains.begin() + 2, gains.end(), std::greater{});
    for (Rise& rise : rises) rise.gain = std::min(rise.gain, 2 * gains[2]);
    return rises;
}

double total_gain(Rises rises) {
    double gain = 0;
    for (const Rise& rise : rises) gain += rise.gain;
    return gain;
}

std::vector<Rise> pooled(Rises rises) {
    const double smallest = total_gain(rises) * resolution;
    std::vector<Rise> result;
    double pending = 0;
    for (const Rise& rise : rises) {
        pending += rise.gain;
        if (pending < smallest) continue;
        result.push_back({rise.position, pending});
        pending = 0;
    }
    return result;
}

// The first rise only marks the start, so that a leak of every Nth step gets its true rate.
struct Shape {
    Stretch stretch;
    double gain = 0;
    double length = 0;  // Up to the end of the trusted floor, less one usual pause.
    double longest_pause = 0;
    double usual_pause = 0;
    double pause_spread = 0;
    double bend = 0;        // The largest distance from a straight line, as a share of the gain.
    double early_gain = 0;  // The share of the gain in the first half.
};

Shape shape_of(Rises rises, const Floor& floor) {
    Shape shape;
    const double from = rises.front().position;
    const auto pauses = static_cast<double>(rises.size() - 1);
    shape.gain = total_gain(rises.subspan(1));
    shape.usual_pause = (rises.back().position - from) / pauses;
    shape.length = std::max(rises.back().position, floor.trusted_end() - shape.usual_pause) - from;
    shape.stretch = {from, rises.back().position, shape.gain / shape.length, rises.size()};
    const double middle = from + shape.length / 2;
    double gained = 0;
    for (std::size_t i = 1; i < rises.size(); ++i) {
        const double pause = rises[i].position - rises[i - 1].position;
        const double share = rises[i].gain / shape.gain;
        gained += share;
        shape.longest_pause = std::max(shape.longest_pause, pause);
        shape.pause_spread += std::pow(pause - shape.usual_pause, 2) / pauses;
        shape.bend = std::max(shape.bend, std::abs(gained - (rises[i].position - from) / shape.length));
        shape.early_gain += share * std::clamp((middle - rises[i - 1].position) / pause, 0.0, 1.0);
    }
    shape.pause_spread = std::sqrt(shape.pause_spread);
    return shape;
}

bool is_steady(const Shape& shape, const Floor& floor, Unit unit) {
    const Stretch& stretch = shape.stretch;
    const double run = floor.end() - floor.start();
    const double to_end = floor.end() - stretch.from;
    if (to_end < min_length(unit, run) || shape.longest_pause > max_pause * (stretch.to - stretch.from))
        return false;
    if (shape.early_gain > max_early_gain || shape.bend > max_bend) return false;
    return unit == Unit::trial || stretch.rises >= many_rises ||
           (shape.bend <= max_bend_of_few && to_end >= 0.4 * run);
}

bool outgrows_excursions(const Shape& shape, const Floor& floor) {
    const double length = shape.stretch.to - shape.stretch.from;
    return std::all_of(floor.excursions().begin(), floor.excursions().end(),
                       [&](const Floor::Excursion& excursion) {
                           return length >= 2 * excursion.duration || shape.gain >= 4 * excursion.height;
                       });
}

bool lasts_to_the_end(const Shape& shape, const Floor& floor, Unit unit) {
    // An excursion hides a leak only for as long as the leak needs to outgrow it.
    double hidden = 0;
    for (const Floor::Excursion& excursion : floor.excursions()) {
        hidden = std::max(hidden, std::min(excursion.duration, 2.5 * excursion.height / shape.stretch.rate));
    }
    const double length = shape.stretch.to - shape.stretch.from;
    const double rest = floor.end() - shape.stretch.to - hidden;
    const double natural_pause = std::max(shape.longest_pause, shape.usual_pause + 5 * shape.pause_spread);
    return rest <= max_pause * length && rest < natural_pause + slack(unit, length, shape.usual_pause);
}

double gain_between(Rises rises, double after, double before) {
    double gain = 0;
    for (const Rise& rise : rises) gain += rise.position > after && rise.position < before ? rise.gain : 0;
    return gain;
}

// The last part of a cache's filling looks steady on its own. It is known by the faster growth before it.
bool is_fading(const Shape& shape, Rises all, const Floor& floor) {
    const Stretch& stretch = shape.stretch;
    const double run = floor.end() - floor.start();
    const double warm = floor.start() + run / 10;
    const double before = stretch.from - warm;
    if (before < run / 20 || gain_between(all, warm, stretch.from) <= 2 * stretch.rate * before) return false;
    const bool is_plainly_straight = stretch.rises >= many_rises && shape.bend <= max_bend_of_few / 2 &&
                                     shape.early_gain <= max_early_gain_after_fading;
    return !is_plainly_straight || shape.length < run / 4;
}

// Stretches start at ever later rises, from the whole run down to the shortest that can count.
std::vector<Shape> leaking_shapes(Rises rises, const Floor& floor, Unit unit) {
    std::vector<Shape> shapes;
    const double shortest = min_length(unit, floor.end() - floor.start());
    for (Rises rest = rises; rest.size() >= 3 && floor.end() - rest.front().position >= shortest;) {
        std::vector<Rise> marks = pooled(rest);
        // The first trial is a point of its own, and it counts although nothing rose to it.
        if (rest.front().gain == 0) marks.insert(marks.begin(), rest.front());
        if (marks.size() >= 3) {
            const Shape shape = shape_of(marks, floor);
            if (is_steady(shape, floor, unit) && outgrows_excursions(shape, floor) &&
                lasts_to_the_end(shape, floor, unit) && !is_fading(shape, rises, floor)) {
                shapes.push_back(shape);
            }
        }
        const double next = rest.front().position + (floor.end() - rest.front().position) / 8;
        while (!rest.empty() && rest.front().position < next) rest = rest.subspan(1);
    }
    return shapes;
}

}  // namespace

double min_length(Unit unit, double run) {
    if (unit == Unit::trial) return std::clamp(run / 2, 2.0, 5.0);
    if (unit == Unit::second) return std::max(std::min(run / 2, 5.0), std::min(run / 4, 60.0));
    return std::max(std::min(run / 2, 20.0), std::min(run / 20, 100.0));
}

double slack(Unit unit, double length, double usual_pause) {
    if (unit == Unit::trial) return 0;
    if (unit == Unit::second) return std::max(length / 10, usual_pause / 4);
    return std::max({2.0, std::min(length / 20, 20.0), usual_pause / 4});
}

std::optional<Stretch> find_steady_stretch(const Floor& floor, Unit unit) {
    std::vector<Rise> rises = without_outliers(floor.rises());
    if (unit == Unit::trial) rises.insert(rises.begin(), {floor.start(), 0});
    const std::vector<Shape> shapes = leaking_shapes(rises, floor, unit);
    if (shapes.empty()) return std::nullopt;
    // The longest that is about as straight as any: this leaves out warm-up, and the calm before a late leak.
    double least_bend = 1;
    for (const Shape& shape : shapes) least_bend = std::min(least_bend, shape.bend);
    const auto is_straight = [&](const Shape& shape) { return shape.bend <= least_bend + 0.05; };
    return std::find_if(shapes.begin(), shapes.end(), is_straight)->stretch;
}

}  // namespace stepleak::analyzer

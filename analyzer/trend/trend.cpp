#include "trend/trend.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;

using Rise = Floor::Rise;
using Rises = std::span<const Rise>;

struct Stretch {
    double from = 0;
    double to = 0;  // The last rise.
    double rate = 0;
    std::size_t rises = 0;
};

// Keeps one-off jumps out of the rate.
std::vector<Rise> without_outliers(std::vector<Rise> rises) {
    if (rises.size() < min_rises) return rises;
    std::array<Rise, min_rises> largest;
    std::ranges::partial_sort_copy(rises, largest, std::greater{}, &Rise::gain, &Rise::gain);
    for (Rise& rise : rises) rise.gain = std::min(rise.gain, max_jump_factor * largest.back().gain);
    return rises;
}

double total_gain(Rises rises) {
    double gain = 0;
    for (const Rise& rise : rises) gain += rise.gain;
    return gain;
}

std::vector<Rise> join_small_rises(Rises rises) {
    const double smallest = total_gain(rises) * min_rise_share;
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
    const double to_end = floor.end() - stretch.from;
    if (to_end < min_stretch(unit, floor.length()) ||
        shape.longest_pause > max_pause_share * (stretch.to - stretch.from))
        return false;
    if (shape.early_gain > max_early_gain || shape.bend > max_bend) return false;
    return unit == Unit::trial || stretch.rises >= many_rises ||
           (shape.bend <= max_bend_of_few && to_end >= min_run_share_of_few * floor.length());
}

bool outgrows_excursions(const Shape& shape, const Floor& floor) {
    const double length = shape.stretch.to - shape.stretch.from;
    return std::ranges::all_of(floor.excursions(), [&](const Floor::Excursion& excursion) {
        return length >= excursion_margin * excursion.duration ||
               shape.gain >= min_gain_over_swing * excursion.height;
    });
}

bool lasts_to_the_end(const Shape& shape, const Floor& floor, Unit unit) {
    // An excursion hides a leak only for as long as the leak needs to outgrow it.
    double hidden = 0;
    for (const Floor::Excursion& excursion : floor.excursions()) {
        hidden = std::max(
            hidden, std::min(excursion.duration, hidden_heights * excursion.height / shape.stretch.rate));
    }
    const double length = shape.stretch.to - shape.stretch.from;
    const double rest = floor.end() - shape.stretch.to - hidden;
    const double natural_pause =
        std::max(shape.longest_pause, shape.usual_pause + max_pause_deviations * shape.pause_spread);
    return rest <= max_pause_share * length &&
           rest < natural_pause + extra_rest(unit, length, shape.usual_pause);
}

// The last part of a cache's filling looks steady on its own. It is known by the faster growth before it.
bool is_slowing_down(const Shape& shape, Rises all, const Floor& floor) {
    const Stretch& stretch = shape.stretch;
    const double warm = floor.start() + floor.length() * warm_up_share;
    const double before = stretch.from - warm;
    if (before < floor.length() * min_earlier_share) return false;
    double earlier = 0;
    for (const Rise& rise : all)
        earlier += rise.position > warm && rise.position < stretch.from ? rise.gain : 0;
    if (earlier <= max_slowdown * stretch.rate * before) return false;
    return stretch.rises < many_rises || shape.bend > max_bend_after_slowdown ||
           shape.early_gain > max_early_gain_after_slowdown ||
           shape.length < floor.length() * min_run_share_after_slowdown;
}

// Stretches start at ever later rises, from the whole run down to the shortest that can count.
std::vector<Shape> leaking_shapes(Rises rises, const Floor& floor, Unit unit) {
    std::vector<Shape> shapes;
    const double shortest = min_stretch(unit, floor.length());
    for (Rises rest = rises; rest.size() >= min_rises && floor.end() - rest.front().position >= shortest;) {
        std::vector<Rise> marks = join_small_rises(rest);
        // The first trial is a point of its own, and it counts although nothing rose to it.
        if (rest.front().gain == 0) marks.insert(marks.begin(), rest.front());
        if (marks.size() >= min_rises) {
            const Shape shape = shape_of(marks, floor);
            if (is_steady(shape, floor, unit) && outgrows_excursions(shape, floor) &&
                lasts_to_the_end(shape, floor, unit) && !is_slowing_down(shape, rises, floor)) {
                shapes.push_back(shape);
            }
        }
        const double next = rest.front().position + (floor.end() - rest.front().position) * start_spacing;
        while (!rest.empty() && rest.front().position < next) rest = rest.subspan(1);
    }
    return shapes;
}

// Rises that recur up to the end of the run: at every point, every Nth or at random.
std::optional<Stretch> find_steady_stretch(const Floor& floor, Unit unit) {
    std::vector<Rise> rises = without_outliers(floor.rises());
    if (unit == Unit::trial) rises.insert(rises.begin(), {floor.start(), 0});
    const std::vector<Shape> shapes = leaking_shapes(rises, floor, unit);
    if (shapes.empty()) return std::nullopt;
    // The longest that is about as straight as any: this leaves out warm-up, and the time before a late leak.
    const double least_bend = std::ranges::min(shapes, {}, &Shape::bend).bend;
    const auto is_straight = [&](const Shape& shape) { return shape.bend <= least_bend + bend_tolerance; };
    return std::ranges::find_if(shapes, is_straight)->stretch;
}

double pause_before(Rises rises, std::size_t i) { return rises[i].position - rises[i - 1].position; }

bool is_near(double value, double expected, double factor) {
    return value > expected / factor && value < expected * factor;
}

// The room that one rise makes is filled during the pause after it, always at the same rate.
std::optional<Stretch> at_one_fill_rate(Rises rises) {
    const std::size_t last = rises.size() - 1;
    const auto fill_rate = [&](std::size_t i) { return rises[i - 1].gain / pause_before(rises, i); };
    const auto fits = [&](std::size_t i) {
        const double factor = rises[i].gain / rises[i - 1].gain;
        return is_near(fill_rate(i), fill_rate(last), fill_rate_tolerance) && factor >= 1 &&
               factor <= max_buffer_factor;
    };
    std::size_t first = last;
    double filled = 0;
    while (first > 0 && fits(first)) filled += rises[--first].gain;
    if (last - first < min_rises) return std::nullopt;
    const double from = rises[first].position;
    return Stretch{from, rises[last].position, filled / (rises[last].position - from), last - first + 1};
}

// A buffer that starts large grows seldom. Three rises do if its size and its pauses grow by one factor.
std::optional<Stretch> by_one_factor(const Floor& floor) {
    const Rises rises = floor.rises();
    const std::size_t last = rises.size() - 1;
    const auto size = [&](std::size_t i) { return floor.at(rises[i].position); };
    if (last < 2 || size(last - 2) <= 0) return std::nullopt;
    const double factor = size(last) / size(last - 1);
    const bool fits =
        factor >= min_buffer_factor_of_few &&
        is_near(size(last - 1) / size(last - 2), factor, size_factor_tolerance) &&
        is_near(pause_before(rises, last) / pause_before(rises, last - 1), factor, pause_factor_tolerance);
    if (!fits) return std::nullopt;
    return Stretch{rises[last - 2].position, rises[last].position,
                   rises[last - 1].gain / pause_before(rises, last), 3};
}

// Ever rarer and larger rises, as of a buffer that grows by a factor whenever it is full.
std::optional<Stretch> find_geometric_stretch(const Floor& floor, Unit unit) {
    // A sweep over ever wider models has the same shape.
    if (floor.rises().size() < min_rises || unit == Unit::trial) return std::nullopt;
    std::optional<Stretch> stretch = at_one_fill_rate(floor.rises());
    if (!stretch) stretch = by_one_factor(floor);
    if (!stretch || floor.end() - stretch->from < min_stretch(unit, floor.length())) return std::nullopt;
    const double next_pause = floor.rises().back().gain / stretch->rate;
    const bool is_overdue =
        floor.end() - stretch->to > next_pause + extra_rest(unit, stretch->to - stretch->from, next_pause);
    return is_overdue ? std::nullopt : stretch;
}

// Huge blocks of one size, none of which is ever freed, in both halves of the run.
std::optional<Stretch> find_pile_of_huge_blocks(const Floor& bytes, const Floor& blocks) {
    const double warm = bytes.start() + bytes.length() * warm_up_share;
    const double middle = std::midpoint(warm, bytes.end());
    std::vector<Rise> rises = bytes.rises();
    std::erase_if(rises,
                  [&](const Rise& rise) { return rise.position <= warm || rise.gain < min_huge_block; });
    if (rises.size() < min_rises || rises.front().position > middle || rises.back().position < middle)
        return std::nullopt;
    const double size = rises.front().gain;
    const auto is_alike = [&](const Rise& rise) { return is_near(rise.gain, size, huge_block_tolerance); };
    if (!std::ranges::all_of(rises, is_alike) || excursion_margin * bytes.swing() > size ||
        blocks.gain(warm, bytes.end()) < static_cast<double>(rises.size()))
        return std::nullopt;
    return Stretch{warm, rises.back().position, total_gain(rises) / (bytes.end() - warm), rises.size()};
}

Trend trend_of(const Stretch& stretch, const Floor& blocks) {
    const double blocks_per_unit = blocks.gain(stretch.from, stretch.to) / (stretch.to - stretch.from);
    return {stretch.from, blocks.end(), stretch.rate, blocks_per_unit, stretch.rises};
}

// Blocks pile up, but their sizes are too uneven for the bytes to look steady. The slower half gives the
// rate.
std::optional<Trend> uneven_blocks(Stretch stretch, const Floor& bytes, const Floor& blocks) {
    const double to = std::min(stretch.to, bytes.trusted_end());
    if (to < (stretch.from + stretch.to) / 2) return std::nullopt;
    const double middle = (stretch.from + to) / 2;
    const double early = bytes.gain(stretch.from, middle);
    const double late = bytes.gain(middle, to);
    if (std::min(early, late) <= 0 || early + late < bytes.swing()) return std::nullopt;
    stretch.rate =
        std::min(early + late, max_gain_over_slower_half * std::min(early, late)) / (to - stretch.from);
    return trend_of(stretch, blocks);
}

// Whether the same blocks get larger, as opposed to a full ring buffer whose bytes vary.
bool blocks_get_larger(const Stretch& stretch, const Floor& bytes, const Floor& blocks) {
    const double gained = bytes.gain(stretch.from, stretch.to);
    const double usual_size = bytes.at(stretch.to) / std::max(blocks.at(stretch.to), 1.0);
    const double from_new_blocks = (blocks.gain(stretch.from, stretch.to) - 1) * usual_size;
    return gained >= min_gain_over_swing * bytes.swing() && from_new_blocks < main_share * gained;
}

bool ever_rises(const Series& series) {
    return std::ranges::any_of(series,
                               [&](const Sample& sample) { return sample.bytes < series.back().bytes; });
}

// A quick test that spares most series their floors. Growth needs blocks that have piled up for the shortest
// stretch, or bytes that end far above their swing.
bool only_swings(const Series& series, Unit unit) {
    const double end = series.back().position;
    const Sample* late = &point_at(series, end - min_stretch(unit, end - series.front().position));
    Sample low = series.back();
    double swing = 0;
    const auto go_back = [&](const Sample* first, const Sample* last) {
        while (last-- != first) {
            low = {0, std::min(low.bytes, last->bytes), std::min(low.blocks, last->blocks)};
            swing = std::max(swing, last->bytes - low.bytes);
        }
    };
    go_back(late, &series.back());
    const double late_blocks = low.blocks;
    go_back(series.data(), late);
    return low.blocks == late_blocks && series.back().bytes - low.bytes < min_gain_over_swing * swing;
}

double median(const Series& series, Measure measure, double from, double to) {
    std::array<double, samples_per_quarter> values{};
    for (std::size_t i = 0; i < values.size(); ++i) {
        values.at(i) =
            point_at(series, from + (to - from) * (static_cast<double>(i) + 0.5) / values.size()).*measure;
    }
    std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
    return values[values.size() / 2];
}

// The loss per unit from the first quarter to the last, if each quarter has its part in it.
double steady_loss(const Series& series, Measure measure, double from, double to) {
    const double quarter = (to - from) / 4;
    std::array<double, 4> levels{};
    for (std::size_t i = 0; i < levels.size(); ++i) {
        const double start = from + quarter * static_cast<double>(i);
        levels.at(i) = median(series, measure, start, start + quarter);
    }
    const double loss = levels.front() - levels.back();
    const double least = std::min({levels[0] - levels[1], levels[1] - levels[2], levels[2] - levels[3]});
    return loss > 0 && least >= loss * min_loss_per_quarter ? loss / (3 * quarter) : 0;
}

}  // namespace

std::optional<Trend> find_trend(const Series& series, Unit unit) {
    if (series.size() < min_rises || !ever_rises(series)) return std::nullopt;
    if (unit != Unit::trial && only_swings(series, unit)) return std::nullopt;
    const Floor bytes(series, &Sample::bytes);
    // The start counts as a rise among trials.
    if (bytes.rises().size() + 1 < min_rises) return std::nullopt;
    const Floor blocks(series, &Sample::blocks);
    const auto steady = find_steady_stretch(bytes, unit);
    if (const auto piling = find_steady_stretch(blocks, unit)) {
        return steady ? trend_of(*steady, blocks) : uneven_blocks(*piling, bytes, blocks);
    }
    const auto geometric = find_geometric_stretch(bytes, unit);
    if (geometric && blocks_get_larger(*geometric, bytes, blocks)) return trend_of(*geometric, blocks);
    if (steady && steady->rises >= min_rises_without_blocks && blocks_get_larger(*steady, bytes, blocks)) {
        return trend_of(*steady, blocks);
    }
    const auto pile = unit == Unit::step ? find_pile_of_huge_blocks(bytes, blocks) : std::nullopt;
    return pile ? std::optional(trend_of(*pile, blocks)) : std::nullopt;
}

std::optional<Trend> find_trend_before_cleanup(const Series& series, Unit unit) {
    if (series.size() <= min_rises) return std::nullopt;
    if (const auto trend = find_trend(series, unit)) return trend;
    const double end = series.back().position;
    const double cleanup = cleanup_length(unit, end - series.front().position);
    const auto is_lower = [](const Sample& a, const Sample& b) { return a.bytes < b.bytes; };
    const auto early =
        std::make_reverse_iterator(series.begin() + (&point_at(series, end - cleanup) - series.data()));
    const auto peak = std::max_element(series.rbegin(), early, is_lower);
    if (std::any_of(early, series.rend(), [&](const Sample& sample) { return is_lower(*peak, sample); }))
        return std::nullopt;
    if (peak == series.rbegin() || std::prev(peak)->position <= end - cleanup) return std::nullopt;
    if (peak->bytes - series.back().bytes < main_share * (peak->bytes - series.front().bytes))
        return std::nullopt;
    // The peak may have lasted a while, and that rest counts against the growth.
    Series before(series.begin(), peak.base());
    const double last_seen = unit == Unit::second ? end - cleanup : std::prev(peak)->position - 1;
    if (last_seen > peak->position) before.push_back({last_seen, peak->bytes, peak->blocks});
    return find_trend(before, unit);
}

double find_decline(const Series& series, double from, double to) {
    if (series.empty() || to <= from || steady_loss(series, &Sample::blocks, from, to) <= 0) return 0;
    return steady_loss(series, &Sample::bytes, from, to);
}

Settling find_settling(const Series& series) {
    if (series.empty() || !ever_rises(series)) return {};
    const Floor floor(series, &Sample::bytes);
    Settling settling{floor.gain(floor.start(), floor.trusted_end()), floor.start()};
    if (settling.bytes <= excursion_margin * floor.swing()) return {};
    double gained = 0;
    for (const Rise& rise : floor.rises()) {
        if (gained >= levelled_off_share * settling.bytes) break;
        gained += rise.gain;
        settling.position = rise.position;
    }
    return settling;
}

}  // namespace stepleak::analyzer

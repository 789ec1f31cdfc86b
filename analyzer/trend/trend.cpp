#include "trend/trend.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "trend/floor.hpp"
#include "trend/stretch.hpp"

namespace stepleak::analyzer {
namespace {

// Sizes vary all the time in healthy jobs, so growth without new blocks needs this much more evidence.
constexpr std::size_t min_rises_without_blocks = 8;
constexpr double min_gain_over_swing = 4;

double gain(const Floor& floor, double from, double to) { return floor.at(to) - floor.at(from); }

Trend trend_of(const Stretch& stretch, const Floor& blocks) {
    const double blocks_per_unit = gain(blocks, stretch.from, stretch.to) / (stretch.to - stretch.from);
    return {stretch.from, blocks.end(), stretch.rate, blocks_per_unit, stretch.rises};
}

// Blocks pile up, but their sizes are too uneven for the bytes to look steady. The slower half gives the
// rate.
std::optional<Trend> uneven_blocks(Stretch stretch, const Floor& bytes, const Floor& blocks) {
    const double to = std::min(stretch.to, bytes.trusted_end());
    if (to < (stretch.from + stretch.to) / 2) return std::nullopt;
    const double middle = (stretch.from + to) / 2;
    const double early = gain(bytes, stretch.from, middle);
    const double late = gain(bytes, middle, to);
    if (std::min(early, late) <= 0 || early + late < bytes.swing()) return std::nullopt;
    stretch.rate = std::min(early + late, 4 * std::min(early, late)) / (to - stretch.from);
    return trend_of(stretch, blocks);
}

// As opposed to a ring buffer that has filled and whose bytes now wander.
bool blocks_swell(const Stretch& stretch, const Floor& bytes, const Floor& blocks) {
    const double gained = gain(bytes, stretch.from, stretch.to);
    const double usual_size = bytes.at(stretch.to) / std::max(blocks.at(stretch.to), 1.0);
    const double from_new_blocks = (gain(blocks, stretch.from, stretch.to) - 1) * usual_size;
    return gained >= min_gain_over_swing * bytes.swing() && from_new_blocks < gained / 2;
}

bool ever_rises(const Series& series) {
    return std::any_of(series.begin(), series.end(),
                       [&](const Sample& sample) { return sample.bytes < series.back().bytes; });
}

const Sample& sample_at(const Series& series, double position) {
    const auto later = std::partition_point(
        series.begin(), series.end(), [&](const Sample& sample) { return sample.position <= position; });
    return *(later == series.begin() ? later : std::prev(later));
}

double median(const Series& series, Measure measure, double from, double to) {
    std::array<double, 15> values{};
    for (std::size_t i = 0; i < values.size(); ++i) {
        values.at(i) =
            sample_at(series, from + (to - from) * (static_cast<double>(i) + 0.5) / values.size()).*measure;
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
    return loss > 0 && least >= loss / 12 ? loss / (3 * quarter) : 0;
}

}  // namespace

std::optional<Trend> find_trend(const Series& series, Unit unit) {
    if (series.size() < 3 || !ever_rises(series)) return std::nullopt;
    const Floor bytes(series, &Sample::bytes);
    if (bytes.rises().size() < 2) return std::nullopt;
    const Floor blocks(series, &Sample::blocks);
    const auto steady = find_steady_stretch(bytes, unit);
    if (const auto piling = find_steady_stretch(blocks, unit)) {
        return steady ? trend_of(*steady, blocks) : uneven_blocks(*piling, bytes, blocks);
    }
    const auto geometric = find_geometric_stretch(bytes, unit);
    if (geometric && blocks_swell(*geometric, bytes, blocks)) return trend_of(*geometric, blocks);
    if (steady && steady->rises >= min_rises_without_blocks && blocks_swell(*steady, bytes, blocks)) {
        return trend_of(*steady, blocks);
    }
    return std::nullopt;
}

std::optional<Trend> find_trend_before_cleanup(const Series& series, Unit unit) {
    if (series.size() < 4) return std::nullopt;
    if (const auto trend = find_trend(series, unit)) return trend;
    const double end = series.back().position;
    const double run = end - series.front().position;
    const double cleanup = unit == Unit::trial ? 1 : std::max(run / (unit == Unit::second ? 10 : 50), 1.0);
    const auto peak = std::max_element(series.rbegin(), series.rend(),
                                       [](const Sample& a, const Sample& b) { return a.bytes < b.bytes; });
    if (peak == series.rbegin() || std::prev(peak)->position <= end - cleanup) return std::nullopt;
    if (series.back().bytes > (series.front().bytes + peak->bytes) / 2) return std::nullopt;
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
    Settling settling{gain(floor, floor.start(), floor.trusted_end()), floor.start()};
    if (settling.bytes <= 2 * floor.swing()) return {};
    double gained = 0;
    for (auto rise = floor.rises().begin(); rise != floor.rises().end() && gained < 0.99 * settling.bytes;
         ++rise) {
        gained += rise->gain;
        settling.position = rise->position;
    }
    return settling;
}

}  // namespace stepleak::analyzer

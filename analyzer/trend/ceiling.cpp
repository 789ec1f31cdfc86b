#include "trend/ceiling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "trend/thresholds.hpp"

namespace stepleak::analyzer {
namespace {

using namespace thresholds;
using Figures = std::array<double, stretches_of_a_cache>;

double mean(const Figures& figures) {
    return std::accumulate(figures.begin(), figures.end(), 0.0) / figures.size();
}

// Of the deviations from their means.
double sum_of_products(const Figures& one, const Figures& other) {
    return std::inner_product(one.begin(), one.end(), other.begin(), 0.0) -
           mean(one) * mean(other) * one.size();
}

bool still_slows_down(const Figures& gains) {
    constexpr std::size_t third = stretches_of_a_cache / 3;
    const auto gain_of = [&](std::size_t part) {
        return std::accumulate(gains.begin() + part * third, gains.begin() + (part + 1) * third, 0.0);
    };
    return gain_of(0) >= min_late_slowdown * gain_of(1) && gain_of(1) >= min_late_slowdown * gain_of(2);
}

}  // namespace

// With random keys, the share of misses is the share of keys that are not in yet. So the gain of a stretch is
// a straight line in the size, and reaches 0 at the ceiling.
std::optional<double> estimate_ceiling(const Series& series, bool is_known_cache) {
    if (series.size() < 2) return std::nullopt;
    const Floor floor(series, &Sample::bytes);
    const double start =
        floor.start() + std::max(set_up_steps, std::floor(floor.length() * min_earlier_share));
    // Whole steps, or the stretches would differ by one.
    const double length = std::floor((floor.end() - start) / stretches_of_a_cache);
    if (length < 2) return std::nullopt;
    Figures sizes{};
    Figures gains{};
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const double from = floor.end() - length * static_cast<double>(sizes.size() - i);
        gains.at(i) = floor.gain(from, from + length);
        sizes.at(i) = floor.at(from) - floor.at(start) + gains.at(i) / 2;
    }
    const double spread = sum_of_products(sizes, sizes);
    const double fall = spread > 0 ? -sum_of_products(sizes, gains) / spread : 0;
    if (fall <= 0) return std::nullopt;
    const double noise =
        std::max(sum_of_products(gains, gains) - fall * fall * spread, 0.0) / (sizes.size() - 2);
    if (fall < (is_known_cache ? min_fall_of_known_cache : min_fall_of_cache) * std::sqrt(noise / spread))
        return std::nullopt;
    const double gained = floor.gain(start, floor.end());
    const double in_the_end = std::max(mean(sizes) + mean(gains) / fall, gained);
    if (!is_known_cache && (!still_slows_down(gains) || in_the_end > max_extrapolation * gained))
        return std::nullopt;
    return floor.at(start) + in_the_end;
}

}  // namespace stepleak::analyzer

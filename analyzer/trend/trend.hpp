// Decides whether one series of live bytes and blocks leaks. docs/verdict.md has the rules.
#pragma once

#include <cstddef>
#include <optional>

#include "base/quantity.hpp"
#include "trend/series.hpp"

namespace stepleak::analyzer {

struct Trend {
    double from = 0;
    double to = 0;
    double bytes_per_unit = 0;
    double blocks_per_unit = 0;
    std::size_t rises = 0;
};

// The growth that still goes on at the end of the series, if there is any.
std::optional<Trend> find_trend(const Series& series, Unit unit);

// The same, where a series that was freed just before its end is judged up to that point.
std::optional<Trend> find_trend_before_cleanup(const Series& series, Unit unit);

// The bytes per unit by which a series steadily loses blocks in this stretch, or 0.
double find_decline(const Series& series, double from, double to);

struct Settling {
    double bytes = 0;
    double position = 0;
};

// What a series gained for good after its first sample, and by when.
Settling find_settling(const Series& series);

}  // namespace stepleak::analyzer

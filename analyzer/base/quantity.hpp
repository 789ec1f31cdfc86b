// Sizes, rates and spans as people type them, on the command line and in a configuration file.
// Each parser throws Error with a suggestion for a typo, and for a value that has two readings.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

enum class Unit : std::uint8_t { step, trial, second };

inline constexpr std::array<std::string_view, 3> unit_names = {"step", "trial", "second"};
inline constexpr std::array<Unit, 3> all_units = {Unit::step, Unit::trial, Unit::second};

constexpr std::string_view name_of(Unit unit) { return unit_names.at(static_cast<std::size_t>(unit)); }

struct Quantity {
    double amount = 0;
    Unit unit = Unit::step;
};

// Bytes, from "64 MiB" or "1.5gb". Case does not matter: kB is 1,000 bytes and KiB is 1,024.
double parse_size(std::string_view text, std::string_view example = "16GiB");

// 0.05, from "5%".
double parse_share(std::string_view text);

// Bytes per unit, from "4KiB/step", "1 kb / step", "2 MB per 1000 steps" or "1GB/hour".
Quantity parse_rate(std::string_view text);

// A number of units, from "20 steps", "1 trial" or "90s". A bare number counts steps.
Quantity parse_span(std::string_view text);

// Seconds, from "90s" or "2 min". A bare number counts seconds.
double parse_seconds(std::string_view text);

// Parses values of which each unit may have one.
std::map<Unit, double> one_per_unit(std::span<const std::string> texts, Quantity (*parse)(std::string_view));

}  // namespace stepleak::analyzer

// How long a memory lasts.
#pragma once

#include <optional>

#include "model/report.hpp"

namespace stepleak::analyzer {

// In the unit that brings the most. None if nothing grows.
std::optional<Forecast> time_to_fill(double room, const Filling& filling);

// Gives each judged process the forecast of its host, which it fills together with those that run beside it.
void forecast_hosts(Report& report);

}  // namespace stepleak::analyzer

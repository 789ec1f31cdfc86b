// Estimates how large a cache will get from how its keys repeat.
#pragma once

#include <optional>

#include "trend/series.hpp"

namespace stepleak::analyzer {

// The bytes at which the series will stop, if its gain falls as it grows. None if it may go on for ever.
std::optional<double> estimate_ceiling(const Series& series, bool is_known_cache);

}  // namespace stepleak::analyzer

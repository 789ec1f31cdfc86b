#include "cli/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/quantity.hpp"

namespace stepleak::analyzer {

std::string new_run_name() {
    std::random_device random;
    return fmt::format("{:08x}{:04x}", random(), random() & 0xffffU);
}

std::int64_t limit_for_shim(const Limits& limits, Unit unit) {
    return std::llround(std::clamp(limits.tightest(unit), 1.0, 1e18));
}

std::uint64_t max_dump_size(const Arguments& given) {
    constexpr double smallest = 64 << 10;
    if (given.max_size.empty()) return 0;
    const double bytes = parse_size(given.max_size);
    if (bytes < smallest)
        throw Error(fmt::format("--max-size {} is too small: give at least 64KiB", given.max_size));
    return std::llround(std::min(bytes, 1e18));
}

}  // namespace stepleak::analyzer

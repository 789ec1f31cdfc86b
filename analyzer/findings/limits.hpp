// What the user allows, from the command line or a configuration file.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/quantity.hpp"
#include "records/pools.hpp"

namespace stepleak::analyzer {

using DomainRates = std::map<Domain, double>;

// Bytes per unit that one finding may gain in one process.
struct Limits {
    std::map<Unit, double> overall = {{Unit::step, 4096}, {Unit::trial, 131072}, {Unit::second, 65536}};

    // By a domain's name. One with a limit of its own does not count towards the overall limit.
    std::map<std::pair<std::string, Unit>, double> by_domain;

    // For growth that has no site. A unit without a limit never gates.
    std::map<Unit, double> unexplained;

    // So many first steps, trials or seconds are not judged.
    std::map<Unit, double> warm_up;

    // How many times its limit this is: the worst of the domains with their own limit and of the rest
    // together.
    [[nodiscard]] double load(const DomainRates& rates, Unit unit) const {
        const auto times = [](double bytes, double limit) { return bytes / std::max(limit, 1e-3); };
        double worst = 0;
        double rest = 0;
        for (const auto& [domain, bytes] : rates) {
            if (const auto own = by_domain.find({domain.name(), unit}); own != by_domain.end()) {
                worst = std::max(worst, times(bytes, own->second));
            } else {
                rest += bytes;
            }
        }
        return std::max(worst, times(rest, overall.at(unit)));
    }

    // The least of the unit's limits, and of its default.
    [[nodiscard]] double tightest(Unit unit) const {
        double limit = std::min(overall.at(unit), Limits{}.overall.at(unit));
        for (const auto& [key, bytes] : by_domain)
            limit = key.second == unit ? std::min(limit, bytes) : limit;
        return limit;
    }

    // Growth below this is not reported.
    [[nodiscard]] double smallest_reported(Unit unit) const { return std::max(tightest(unit) / 256, 1.0); }
};

}  // namespace stepleak::analyzer

// `--baseline`: an earlier JSON report, whose findings do not gate unless they have become worse.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "model/report.hpp"

namespace stepleak::analyzer {

struct Baseline {
    // Bytes per unit in the worst process, by finding id and unit.
    std::map<std::pair<std::string, Unit>, double> rates;
    bool inconclusive = false;
};

// Throws Error, with the path in it, for anything but a report of this schema.
Baseline parse_baseline(std::string_view json, const std::string& path);

void excuse_known(Report& report, const Baseline& baseline);

}  // namespace stepleak::analyzer

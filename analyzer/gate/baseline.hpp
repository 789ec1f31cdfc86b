// `--baseline`: an earlier JSON report, whose findings do not gate unless they have become worse.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

struct Baseline {
    // With what identifies each, and its rate in each process.
    std::vector<Finding> findings;
    std::vector<std::vector<std::string>> holders;  // The path of each one's holder, if that is named.
    // The worst count per unit of each. Release 1 says nothing, which allows any.
    std::vector<double> counts;
    bool inconclusive = false;
};

// Throws Error, with the path in it, for anything but a report of this schema.
Baseline parse_baseline(std::string_view json, const std::string& path);

void excuse_known(Report& report, const Baseline& baseline);

}  // namespace stepleak::analyzer

// From a dump and the user's policy to a verdict.
#pragma once

#include <optional>
#include <string>

#include "findings/report.hpp"
#include "gate/baseline.hpp"
#include "gate/config.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

struct Policy {
    Config config;
    std::optional<Baseline> baseline;
};

// Either path may be empty. Throws Error for a file that cannot be used.
Policy load_policy(const std::string& config_path, const std::string& baseline_path, DomainNames domains);

// Measures, excuses, and gives the verdict. The findings come most important first.
Report judge(const Dump& dump, const Policy& policy);

// Whether it would gate by itself, if it had no excuse.
bool is_over_limit(const Finding& finding, const Limits& limits);

}  // namespace stepleak::analyzer

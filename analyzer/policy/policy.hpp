// What the user has decided about the gate. It acts after growth is measured and before it is judged.
#pragma once

#include <optional>
#include <string>

#include "model/report.hpp"
#include "policy/baseline.hpp"
#include "policy/config.hpp"

namespace stepleak::analyzer {

struct Policy {
    Config config;
    std::optional<Baseline> baseline;
};

// Either path may be empty. Throws Error for a file that cannot be used.
Policy load_policy(const std::string& config_path, const std::string& baseline_path);

void apply_policy(const Policy& policy, Report& report);

}  // namespace stepleak::analyzer

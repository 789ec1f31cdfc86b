// Findings that a team has decided to live with. They stay in the report and do not gate.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "findings/report.hpp"

namespace stepleak::analyzer {

struct Suppression {
    remark::SuppressionName name;

    // A finding must match each of these that is not empty.
    std::string id;
    std::string frame;
    std::string type;
    std::string holder;

    std::map<Unit, double> budget;  // Bytes per unit for all its findings together, in one process.
};

// Excuses each finding by the first suppression that matches it and is still in force. Lists the suppressions
// that match nothing, and warns of those that have expired or are over their budget.
void suppress(Report& report, std::span<const Suppression> suppressions, std::string_view today);

}  // namespace stepleak::analyzer

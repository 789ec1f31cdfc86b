// Turns what the accounts show beyond the sites into findings.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "account/drifts.hpp"
#include "findings/findings.hpp"

namespace stepleak::analyzer {

// None if the dump lacks it.
using LoadParent = std::function<std::optional<Process>()>;

// One cause is one finding: what piles up of a counted resource joins the finding of its line, if there is
// one.
void add_drift_findings(const Subject& subject, std::span<const Lead> leads, const LoadParent& load_parent,
                        std::vector<Finding>& findings);

}  // namespace stepleak::analyzer

// Finds two moments of a run in each of its processes.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "run/dump.hpp"

namespace stepleak::analyzer {

// What a site has gained or lost between the moments. A process holds nothing at a moment outside its life.
using Gain = std::pair<const SiteHistory*, Live>;
using GainVisitor = std::function<void(const Process&, std::span<const Gain>)>;

// Visits the main processes that have both moments, and their workers, and returns warnings. Without `from`
// the first moment is before the run, and without `to` the second is the last step, since much is freed
// after it. Throws Error if no process has the moments.
Remarks visit_gains(const Dump& dump, const std::optional<std::string>& from,
                    const std::optional<std::string>& to, const GainVisitor& visit);

}  // namespace stepleak::analyzer

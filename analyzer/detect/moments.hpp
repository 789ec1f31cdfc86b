// Finds two moments of a run in each of its processes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

// A process holds nothing at a moment outside its life, and has no snapshot for it.
using MomentVisitor =
    std::function<void(const Process&, std::optional<SnapshotIndex> from, std::optional<SnapshotIndex> to)>;

// Visits the main processes that have both moments, and their workers, and returns warnings. Without `from`
// the first moment is before the run, and without `to` the second is the last step, since much is freed
// after it. Throws Error if no process has the moments.
std::vector<std::string> visit_moments(const std::string& dump, const std::optional<std::string>& from,
                                       const std::optional<std::string>& to, const Settings& settings,
                                       const MomentVisitor& visit);

// Saturates, since a damaged file may hold any numbers.
void add_saturating(std::int64_t& sum, std::int64_t value);

}  // namespace stepleak::analyzer

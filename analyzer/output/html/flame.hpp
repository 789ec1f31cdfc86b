// Live bytes by stack at a few dozen moments, from which the page draws the growth between any two.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "run/timeline.hpp"
#include "symbols/call_tree.hpp"

namespace stepleak::analyzer {

struct Moment {
    std::string name;
    std::map<Unit, double> positions;  // In the units for which it is a point of comparison.
};

struct Flame {
    std::map<SnapshotIndex, Moment> moments;
    std::map<std::pair<Domain, CallTree::Index>, std::vector<std::int64_t>> rows;  // Bytes at each moment.
};

struct FlameRequest {
    std::vector<std::pair<Unit, double>> wanted;  // Moments to include, besides evenly spaced ones.
    std::size_t max_nodes = 0;  // Sites that change least are summed once the tree gains so many.
};

// The process has at least one snapshot.
Flame make_flame(const Process& process, const Timeline& timeline, const FlameRequest& request,
                 Symbolizer& symbolizer, CallTree& tree);

}  // namespace stepleak::analyzer

#pragma once

#include <vector>

#include "explain/graph.hpp"

namespace stepleak::analyzer {

// Among the chosen nodes, the groups that all reach each other and that no other chosen node leads to.
// Whatever is chosen can be reached from one of them. Pointers count as arcs if `with_pointers`.
std::vector<std::vector<NodeId>> source_components(const Graph& graph, const std::vector<bool>& chosen,
                                                   bool with_pointers);

}  // namespace stepleak::analyzer

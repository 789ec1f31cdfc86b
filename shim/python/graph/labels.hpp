#pragma once

#include "python/graph/walk.hpp"

namespace stepleak::shim::graph {

// Labels the references that tp_traverse has just given for the open node.
void label_references(Walk& walk, NodeId node);

}  // namespace stepleak::shim::graph

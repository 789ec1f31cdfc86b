#pragma once

#include "python/graph/walk.hpp"

namespace stepleak::shim::graph {

// Records what a tensor is, and returns the address of its storage's data. Zero if it has none or if its
// layout is not recognised.
Address describe_tensor(Walk& walk, NodeId node);

}  // namespace stepleak::shim::graph

// Tells the user's part of a path from a library's, so that a remedy names something that the user can reach.
#pragma once

#include "holders/ownership.hpp"

namespace stepleak::analyzer {

// The path ends at the container.
Handle find_handle(const Ownership& owners, const Path& way);

// The first attribute on a cycle that the user's code has, or else the package of the cycle's top.
Handle find_handle_on_cycle(const Ownership& owners, const Path& cycle);

// Whether a dict that follows `arc` stands for its owner's attributes, as Starlette's `State._state` does.
bool holds_attributes(const Graph& graph, const Arc& arc);

}  // namespace stepleak::analyzer

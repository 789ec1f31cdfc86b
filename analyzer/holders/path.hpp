// Turns a path of the graph into the steps that the user's code would spell, and finds paths that read alike.
#pragma once

#include <cstdint>
#include <vector>

#include "holders/ownership.hpp"

namespace stepleak::analyzer {

HolderPath spell_path(const Ownership& owners, const Path& path);

// A hash for each node that is equal where two paths read the same but for positions and numbers, such as
// `layers.0.cache[3]` and `layers.7.cache[9]`, or for the number of a chain's links. It rests on names alone,
// so it holds across graphs.
std::vector<std::uint64_t> path_signatures(const Graph& graph, const Forest& forest);

// The signature of a step from a node, whatever it leads to.
std::uint64_t step_signature(const Graph& graph, std::uint64_t source, const Arc& arc);

}  // namespace stepleak::analyzer

#pragma once

#include <string_view>

#include "explain/forest.hpp"
#include "explain/graph.hpp"

namespace stepleak::analyzer {

struct Pattern {
    std::string_view detail;
    std::string_view advice;
};

// Recognises the well-known ways in which a path from a root keeps things.
Pattern match_pattern(const Graph& graph, const Path& path);

}  // namespace stepleak::analyzer

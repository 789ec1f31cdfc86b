#pragma once

#include <string_view>

#include "explain/forest.hpp"
#include "explain/graph.hpp"

namespace stepleak::analyzer {

struct Pattern {
    std::string_view detail;
    std::string_view advice;  // `{}` stands for the container's name.
};

// Whether a later node of the path has the type of the one that `head` leads to, as in a chain.
bool has_its_like_below(const Graph& graph, const Path& path, Path::const_iterator head);

// Recognises the well-known ways in which a path from a root keeps things.
Pattern match_pattern(const Graph& graph, const Path& path, NodeId entry);

// The frames of a job that died of an exception were running, though only `sys.last_traceback` has them now.
// Makes a path through that start at the frame, and says whether it was one.
bool start_at_dying_frame(const Graph& graph, Path& path);

}  // namespace stepleak::analyzer

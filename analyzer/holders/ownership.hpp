#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "holders/forest.hpp"
#include "holders/path.hpp"
#include "records/graph.hpp"

namespace stepleak::analyzer {

// A graph with the owner of each of its nodes.
struct Ownership {
    Ownership(Graph loaded, const ProcessInfo& process_info)
        : info(process_info),
          graph(std::move(loaded)),
          roots(find_roots(graph, info)),
          forest(find_owners(graph, roots)),
          signatures(path_signatures(graph, forest)),
          is_shared(find_shared(graph)) {}
    Ownership(const Ownership&) = delete;
    Ownership& operator=(const Ownership&) = delete;

    const ProcessInfo& info;
    const Graph graph;
    const Roots roots;
    const Forest forest;
    const std::vector<std::uint64_t> signatures;
    const std::vector<bool> is_shared;
};

}  // namespace stepleak::analyzer

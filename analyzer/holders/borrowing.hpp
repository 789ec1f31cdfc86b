// A batch that is drawn from a replay buffer has shorter paths to its items than the buffer has, and early in
// a run it has most of them. It must not be taken for their holder.
#pragma once

#include <vector>

#include "records/graph.hpp"

namespace stepleak::analyzer {

class Borrowing {
public:
    explicit Borrowing(const Graph& graph);

    // Whether the arc leads from a variable or a batch into the items of a container that has a capacity.
    [[nodiscard]] bool is_borrowed(NodeId source, const Arc& arc) const;

private:
    void mark_stored(NodeId container);

    const Graph& graph_;
    std::vector<bool> is_stored_;
    std::vector<bool> is_batch_;
    std::vector<bool> has_variables_;
};

}  // namespace stepleak::analyzer

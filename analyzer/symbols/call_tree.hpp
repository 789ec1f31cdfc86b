// Named stacks with their common callers stored once, so that all sites of many processes fit in memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "records/process.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// Stacks that read the same are one node. A node comes after its parent, and node 0 is the empty stack.
class CallTree {
public:
    using Index = std::uint32_t;

    struct Node {
        Index parent = 0;
        Index frame = 0;
    };

    // The frames come innermost first.
    Index add(Index outer, std::span<const Frame> frames);

    [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
    [[nodiscard]] const std::vector<Frame>& frames() const { return frames_; }

    // Positions in frames(), innermost first.
    [[nodiscard]] std::vector<Index> stack_of(Index node) const;

private:
    std::vector<Node> nodes_ = {Node{}};
    std::vector<Frame> frames_;
    std::unordered_map<std::string, Index> frame_positions_;
    std::unordered_map<std::uint64_t, Index> children_;
};

// Puts the stacks of one process into a tree, each in constant time once its callers are there.
class StackPlanter {
public:
    StackPlanter(const Process& process, Symbolizer& symbolizer, CallTree& tree)
        : process_(process), symbolizer_(symbolizer), tree_(tree) {}

    // The untraced site's stack becomes one frame that says so.
    CallTree::Index plant(StackId stack);

private:
    const Process& process_;
    Symbolizer& symbolizer_;
    CallTree& tree_;
    std::unordered_map<StackId, CallTree::Index> planted_;
};

// A frame that stands for no code, such as "[small blocks without a stack]".
Frame label_frame(std::string text);

}  // namespace stepleak::analyzer

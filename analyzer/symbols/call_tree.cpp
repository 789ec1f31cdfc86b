#include "symbols/call_tree.hpp"

#include <utility>

namespace stepleak::analyzer {

CallTree::Index CallTree::add(Index outer, std::span<const Frame> frames) {
    for (std::size_t left = frames.size(); left-- > 0;) {
        const auto [frame, is_new_frame] =
            frame_positions_.try_emplace(displayed_stack(frames.subspan(left, 1)), frames_.size());
        if (is_new_frame) frames_.push_back(frames[left]);
        const auto [child, is_new_child] =
            children_.try_emplace(std::uint64_t{outer} << 32 | frame->second, nodes_.size());
        if (is_new_child) nodes_.push_back({outer, frame->second});
        outer = child->second;
    }
    return outer;
}

std::vector<CallTree::Index> CallTree::stack_of(Index node) const {
    std::vector<Index> stack;
    for (; node != 0; node = nodes_[node].parent) stack.push_back(nodes_[node].frame);
    return stack;
}

// The recursion is as deep as a stack, which the loader limits.
CallTree::Index StackPlanter::plant(StackId stack) {
    if (stack == 0) return tree_.add(0, std::vector{label_frame("[small blocks without a stack]")});
    if (const auto known = planted_.find(stack); known != planted_.end()) return known->second;
    const StackNode& node = process_.stacks.at(stack);
    const CallTree::Index outer = node.outer == 0 ? 0 : plant(node.outer);
    return planted_[stack] = tree_.add(outer, symbolizer_.expand(process_, node.frame));
}

Frame label_frame(std::string text) {
    Frame frame;
    frame.kind = FrameKind::omitted;
    frame.function = std::move(text);
    return frame;
}

}  // namespace stepleak::analyzer

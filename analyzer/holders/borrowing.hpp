// The shortest path to an object often only borrows it: a minibatch has items of the replay buffer that it
// was drawn from, and a loop's variable leads to the object that made it. Neither is the holder.
#pragma once

#include <vector>

#include "records/graph.hpp"

namespace stepleak::analyzer {

class Borrowing {
public:
    explicit Borrowing(const Graph& graph);

    // Whether another path says more, if there is one. `latest_birth` is that of the path to `source`.
    [[nodiscard]] bool is_borrowed(NodeId source, const Arc& arc, std::uint32_t latest_birth) const;

private:
    // What a container keeps, and how it came by it.
    struct Keeper {
        enum class Form : std::uint8_t { tuple, made_at_once, bounded, added_to };

        std::size_t ages = 0;  // In how many periods its items were made.
        Form form{};
        NodeId node = 0;

        auto operator<=>(const Keeper&) const = default;
        [[nodiscard]] bool outdoes(const Keeper& other) const;
    };

    void find_keepers();
    void mark_items(std::uint32_t keeper);
    [[nodiscard]] bool is_lent_by_container(NodeId source, const Arc& arc) const;
    [[nodiscard]] bool is_lagging_tee(NodeId node) const;

    const Graph& graph_;
    std::vector<Keeper> keepers_ = std::vector<Keeper>(1);  // The best first, after one that stands for none.
    std::vector<std::uint32_t> as_keeper_;                  // For each node, a position among them.
    std::vector<std::uint32_t> kept_by_;
    std::vector<bool> has_variables_;
    bool has_lagging_tee_ = false;
};

}  // namespace stepleak::analyzer

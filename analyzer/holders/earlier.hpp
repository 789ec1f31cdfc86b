// Who holds the memory that a process had before it was attached to. Its graphs have that beside the sites.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "holders/piles.hpp"
#include "run/remarks.hpp"

namespace stepleak::analyzer {

// The bytes that each node of such a graph owns.
class Weights {
public:
    explicit Weights(const Ownership& owners);

    // At the time of the graph. `most` is all that the process had.
    [[nodiscard]] std::optional<Holdings> of(const Pile& pile, double most) const;

    // A note for each of the few variables that have much of it.
    [[nodiscard]] Remarks largest_holders() const;

    // Of all the containers whose paths read the same.
    struct Contents {
        double length = 0;
        double earlier_bytes = 0;
        double items_with_sites = 0;
    };
    using ContentsByPath = std::unordered_map<std::uint64_t, Contents>;
    [[nodiscard]] ContentsByPath contents() const;

private:
    const Ownership& owners_;
    std::vector<double> earlier_;
    std::vector<double> traced_;
};

// Whether new items have only taken the places of earlier ones, as in a ring buffer or a cache that is full.
bool replaces_items(const Weights::Contents& before, const Weights::Contents& now);

}  // namespace stepleak::analyzer

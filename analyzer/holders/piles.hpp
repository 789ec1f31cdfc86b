// Finds the places in an object graph where the blocks of growing sites accumulate.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "holders/ownership.hpp"
#include "trend/search.hpp"

namespace stepleak::analyzer {

// Says in which step or trial, or at what time, a block was allocated.
class Ages {
public:
    // `now` is the snapshot of the graph.
    Ages(const Process& process, const Timeline& timeline, Unit unit, SnapshotIndex now);

    // A block's *age*: the position at which its step, trial or interval began. Newer blocks have larger
    // ones.
    [[nodiscard]] float of(std::uint32_t birth) const;
    [[nodiscard]] float now() const { return now_; }

    // Whether a block is too young to show anything: the job may simply still be using it.
    [[nodiscard]] bool is_recent(float age) const { return age >= recent_; }

private:
    std::vector<std::uint32_t> sequences_;  // Of the snapshots at which units begin.
    std::vector<float> positions_;
    float first_ = 0;
    float now_ = 0;
    float recent_ = 0;
};

// A *pile* is one place that gains things: a list, a cache, an attribute that is rebound to an ever longer
// chain, or the cycles or ownerless objects of one type. Places whose paths read the same are one pile. Each
// thing that it has gained is an *entry*, and owns all that is below it in the forest.
struct Pile {
    std::uint64_t signature = 0;
    std::vector<std::size_t> growths;  // Positions in the input: those that have most of their bytes here.
    std::vector<NodeId> entries;
    std::vector<NodeId> nodes;  // The entries and all below them, parents first.

    // One line may feed several places. These are entries of the others that get much of it.
    std::vector<NodeId> rivals;
    double share = 1;  // What is left for this one.
};

using LineOfSite = std::function<FrameId(SiteId)>;

// No growth is in two piles, and one whose site has only blocks that are still in use is in none. Ownerless
// blocks have no path to tell them apart, so they pile up by `line_of` their sites.
std::vector<Pile> find_piles(const Ownership& owners, const Ages& ages, std::span<const Growth> growths,
                             const LineOfSite& line_of);

// Whether an entry of `own`, a second holder of what `other` keeps, only serves to hold that, as a buffer, a
// key or a wrapper does. A second holder may keep things of its own too.
bool only_wraps(const Ownership& owners, const Pile& own, NodeId entry, const Pile& other);

}  // namespace stepleak::analyzer

// Which of a process's object graphs can explain which growth.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "holders/explain.hpp"
#include "holders/ownership.hpp"

namespace stepleak::analyzer {

// In a list of growths.
using Positions = std::vector<std::size_t>;

double rate_of(const std::vector<Growth>& growths, const Positions& positions);

// The same growth, from as early on as graphs can show it.
Growth from_earliest_sign(const Process& process, const Growth& growth);

bool is_at_exit(const Process& process, const StoredGraph& stored);

double gained_by(const Process& process, const Growth& growth, SnapshotIndex snapshot);

class GraphChoice {
public:
    struct Referral {
        const StoredGraph* graph = nullptr;
        Positions growths;
    };

    GraphChoice(const Process& process, const Timeline& timeline, const std::vector<Growth>& growths)
        : process_(process), timeline_(timeline), growths_(growths) {}

    [[nodiscard]] bool shows(const Growth& growth, const StoredGraph& stored) const;

    // The one that has most of these growths, or null.
    [[nodiscard]] const StoredGraph* best_for(const Positions& open,
                                              std::span<const StoredGraph* const> used) const;

    // A chain of native blocks breaks at those that came while the hooks slept. This gives the growths that
    // Python's objects do not lead to in a graph, with one from before a sleep that shows them.
    [[nodiscard]] Referral cut_off_by_sleep(const Positions& open, const StoredGraph& stored,
                                            const Ownership& owners) const;

private:
    [[nodiscard]] const StoredGraph* best_before_sleep(const Growth& growth, const StoredGraph& later) const;
    [[nodiscard]] double progress(const Growth& growth, const StoredGraph& stored) const;
    [[nodiscard]] double weight_of_lasting(const Growth& growth, const StoredGraph& stored) const;
    [[nodiscard]] bool has_slept(SnapshotIndex from, SnapshotIndex to) const;

    const Process& process_;
    const Timeline& timeline_;
    const std::vector<Growth>& growths_;
};

}  // namespace stepleak::analyzer

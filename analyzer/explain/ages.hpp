#pragma once

#include <cstdint>
#include <vector>

#include "model/process.hpp"
#include "model/timeline.hpp"

namespace stepleak::analyzer {

// Says in which step or trial, or at what time, a block was allocated.
class Ages {
public:
    // `now` is the snapshot of the graph.
    Ages(const Process& process, const Timeline& timeline, Unit unit, SnapshotIndex now);

    // The position at which the unit began that ended with or after this snapshot.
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

}  // namespace stepleak::analyzer

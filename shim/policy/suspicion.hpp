#pragma once

#include <cstdint>

#include "base/vector.hpp"
#include "ledger/sites.hpp"

namespace stepleak::shim {

struct Growth {
    std::int64_t fresh = 0;
    std::int64_t covered = 0;
    std::int64_t left_behind = 0;  // By a clearing in this epoch, beyond what the one before it left.
};

// Measures growth that object graphs have not covered yet, to tell when one is worth its pause. This is
// no verdict: a wrong guess costs a pause or a holder.
//
// A site grows when it reaches a new high and has done so before. Its growth is *covered* once it has
// grown into two graphs, until it is sixteen times as large and has grown much faster than the run.
//
// A site may feed a buffer that is cleared now and then, and a leak as well. Only a graph just after a
// clearing tells the two apart.
class Suspicion {
public:
    // At the end of an epoch, and then for each site that has changed.
    void count_epoch() {
        ++epochs_;
        growth_.left_behind = 0;
    }
    void observe(SiteId id, Counters live);

    // Since the last graph.
    [[nodiscard]] Growth growth() const { return growth_; }
    void note_graph();
    void release();

private:
    struct History {
        Counters high;
        std::int64_t bytes_at_graph;
        std::uint32_t epochs_at_graph;
        std::uint32_t last_blocks;
        std::uint32_t blocks_after_clearing;
        std::uint16_t last_graph;  // The graph that its growth was last counted towards.
        std::uint8_t graphs;
        std::uint8_t byte_rises;
        std::uint8_t block_rises;
        std::uint8_t clearings;
    };

    void observe_clearing(History& site, Counters live);

    Vector<History> histories_;
    Growth growth_;
    std::uint32_t epochs_ = 0;
    std::uint16_t next_graph_ = 1;
};

}  // namespace stepleak::shim

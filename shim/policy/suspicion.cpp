#include "policy/suspicion.hpp"

#include <algorithm>
#include <utility>

namespace stepleak::shim {
namespace {

// Batches of varying size set a few new highs in bytes by chance, but none in blocks.
constexpr int block_rises_of_a_grower = 3;
constexpr int byte_rises_of_a_grower = 7;

// A clearing frees this many blocks in one epoch, and a third of all. Only a site's first few are looked at.
constexpr std::uint32_t blocks_of_a_clearing = 8;
constexpr int clearings_of_interest = 4;

}  // namespace

void Suspicion::observe_clearing(History& site, Counters live) {
    const auto blocks = static_cast<std::uint32_t>(live.blocks);
    const std::uint32_t before = std::exchange(site.last_blocks, blocks);
    if (before < blocks + std::max(blocks_of_a_clearing, before / 3) ||
        site.clearings == clearings_of_interest)
        return;
    const std::uint32_t left_before = std::exchange(site.blocks_after_clearing, blocks);
    if (++site.clearings == 1 || site.graphs == 0 || blocks < left_before + 2) return;
    site.clearings = clearings_of_interest;
    growth_.left_behind += live.bytes / blocks * (blocks - left_before);
}

void Suspicion::observe(SiteId id, Counters live) {
    const auto index = static_cast<std::size_t>(id);
    if (index >= histories_.size() && !histories_.resize(index + 1)) return;
    History& site = histories_[index];
    observe_clearing(site, live);
    const std::int64_t rise = live.bytes - site.high.bytes;
    if (rise <= 0) return;
    const bool more_blocks = live.blocks > site.high.blocks;
    site.byte_rises = std::min(site.byte_rises + 1, byte_rises_of_a_grower);
    if (more_blocks) site.block_rises = std::min(site.block_rises + 1, block_rises_of_a_grower);
    site.high = {live.bytes, std::max(live.blocks, site.high.blocks)};
    if (site.byte_rises < byte_rises_of_a_grower &&
        !(more_blocks && site.block_rises == block_rises_of_a_grower)) {
        return;
    }

    if (site.last_graph != next_graph_) {
        const std::int64_t ageing = epochs_ / std::max(site.epochs_at_graph, 1U);
        if (site.graphs >= 2 && live.bytes / std::max<std::int64_t>(16, 4 * ageing) < site.bytes_at_graph) {
            growth_.covered += rise;
            return;
        }
        site.graphs = std::min(site.graphs + 1, 2);
        site.last_graph = next_graph_;
    }
    site.bytes_at_graph = live.bytes;
    site.epochs_at_graph = epochs_;
    growth_.fresh += rise;
}

void Suspicion::note_graph() {
    growth_ = {};
    ++next_graph_;
}

void Suspicion::release() {
    histories_.release();
    growth_ = {};
    epochs_ = 0;
    next_graph_ = 1;
}

}  // namespace stepleak::shim

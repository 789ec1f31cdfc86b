// Decides when the job is paused for an object graph.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "base/options.hpp"
#include "ledger/host.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

// In bytes.
struct Growth {
    std::int64_t fresh = 0;        // At sites that graphs do not show yet.
    std::int64_t covered = 0;      // At sites that they do.
    std::int64_t left_behind = 0;  // By a bulk free in this period, beyond what the last one left.
};

// Adds up how much the sites have grown since the last object graph, to tell when another is worth its
// pause. This is no verdict: a wrong guess only costs a pause or a holder.
//
// A site grows when it reaches a new high and has done so before. Its growth is *covered* once two graphs
// were taken while it grew, until it is sixteen times as large and has grown much faster than the run.
//
// A site may feed both a leak and a buffer that is emptied now and then. Only a graph just after such a
// *bulk free* tells the two apart.
class GrowthSinceGraph {
public:
    // At each snapshot. Those within a period, such as an update's in a marked step, also clear the changes.
    void note_changes(const SiteTable& table) {
        for (const SiteId id : table.changed()) {
            const auto index = static_cast<std::size_t>(id);
            if (table[id].live == table[id].written || table[id].stack == StackId::none ||
                (index >= histories_.size() && !histories_.resize(index + 1)))
                continue;
            if (!histories_[index].has_changed) histories_[index].has_changed = changed_.push_back(id);
        }
    }

    void end_period(const SiteTable& table, bool sees_small_deaths) {
        ++periods_;
        growth_.left_behind = 0;
        for (const SiteId id : changed_) {
            History& site = histories_[static_cast<std::size_t>(id)];
            const bool has_small_blocks = site.high.bytes < site.high.blocks * std::int64_t{large_block_size};
            if (has_small_blocks && !sees_small_deaths) site.last_blocks = 0;
            note_site(site, table[id].live);
        }
        changed_.clear();
    }

    [[nodiscard]] Growth total() const { return growth_; }

    [[nodiscard]] bool is_covered(SiteId id) const {
        const auto index = static_cast<std::size_t>(id);
        return index < histories_.size() && histories_[index].graphs >= 2 && next_graph_ > 2;
    }

    // It counts for any site that rises by a good part of it.
    void note_unseen_rise(std::int64_t bytes) { unseen_rise_ = bytes; }

    void note_graph() {
        growth_ = {};
        ++next_graph_;
    }

    void restart() {
        histories_.release();
        changed_.release();
        growth_ = {};
        periods_ = 0;
        next_graph_ = 1;
        unseen_rise_ = 0;
    }

private:
    // How many new highs make a site count as growing.
    // Batches of varying size set a few new highs in bytes by chance, but none in blocks.
    static constexpr int block_rises_to_count = 3;
    static constexpr int byte_rises_to_count = 7;

    static constexpr std::int64_t least_unseen_rise = 128 << 10;

    // A bulk free also takes a third of the site's blocks. Only a site's first few are looked at.
    static constexpr std::uint32_t fewest_blocks_in_bulk_free = 8;
    static constexpr int most_bulk_frees = 4;

    struct History {
        Counters high;
        std::int64_t bytes_at_graph;
        std::uint32_t periods_at_graph;
        std::uint32_t last_blocks;
        std::uint32_t blocks_after_bulk_free;
        std::uint16_t last_graph;  // The graph that its growth was last counted towards.
        std::uint8_t graphs;
        std::uint8_t byte_rises;
        std::uint8_t block_rises;
        std::uint8_t bulk_frees;
        bool has_changed;
    };

    void note_site(History& site, Counters live) {
        site.has_changed = false;
        note_bulk_free(site, live);
        const std::int64_t rise = live.bytes - site.high.bytes;
        if (rise <= 0) return;
        const bool more_blocks = live.blocks > site.high.blocks;
        site.byte_rises = std::min(site.byte_rises + 1, byte_rises_to_count);
        if (more_blocks) site.block_rises = std::min(site.block_rises + 1, block_rises_to_count);
        site.high = {live.bytes, std::max(live.blocks, site.high.blocks)};
        const bool had_unseen_rise = unseen_rise_ >= least_unseen_rise && rise >= unseen_rise_ / 10;
        if (site.byte_rises < byte_rises_to_count &&
            !(more_blocks && site.block_rises + (had_unseen_rise ? 1 : 0) >= block_rises_to_count)) {
            return;
        }

        if (site.last_graph != next_graph_) {
            const std::int64_t ageing = periods_ / std::max(site.periods_at_graph, 1U);
            if (site.graphs >= 2 &&
                live.bytes / std::max<std::int64_t>(16, 4 * ageing) < site.bytes_at_graph) {
                growth_.covered += rise;
                return;
            }
            site.graphs = std::min(site.graphs + 1, 2);
            site.last_graph = next_graph_;
        }
        site.bytes_at_graph = live.bytes;
        site.periods_at_graph = periods_;
        growth_.fresh += rise;
    }

    void note_bulk_free(History& site, Counters live) {
        const auto blocks = static_cast<std::uint32_t>(live.blocks);
        const std::uint32_t before = std::exchange(site.last_blocks, blocks);
        if (before < blocks + std::max(fewest_blocks_in_bulk_free, before / 3) ||
            site.bulk_frees == most_bulk_frees)
            return;
        const std::uint32_t left_before = std::exchange(site.blocks_after_bulk_free, blocks);
        if (++site.bulk_frees == 1 || site.graphs == 0 || blocks < left_before + 2) return;
        site.bulk_frees = most_bulk_frees;
        growth_.left_behind += live.bytes / blocks * (blocks - left_before);
    }

    Vector<History> histories_;
    Vector<SiteId> changed_;  // In this period.
    Growth growth_;
    std::uint32_t periods_ = 0;
    std::uint16_t next_graph_ = 1;
    std::int64_t unseen_rise_ = 0;
};

// Decides when an object graph is due. Exit would be too late, since many leaks are gone by then.
class GraphSchedule {
public:
    // Growth at half a limit gets graphs, so that they are there if it fails the gate.
    constexpr explicit GraphSchedule(const GrowthLimits& limits)
        : growth_per_step_(limits.per_step / 2),
          growth_per_trial_(limits.per_trial / 2),
          growth_per_second_(limits.per_second / 2),
          slow_growth_(std::min(64 * limits.per_step, 4 * limits.per_second)) {}

    bool is_due_after_period(Growth growth, bool is_step, bool exact, Nanoseconds now) {
        ++periods_;
        if (window_started_at_ == 0) window_started_at_ = now;
        if (growth.left_behind > growth_per_step_ * periods_per_window && can_afford(now)) return true;
        if (periods_ % periods_per_window != 0) return false;
        const Growth recent{growth.fresh - before_window_.fresh, growth.covered - before_window_.covered};
        const std::int64_t usual = is_step ? growth_per_step_ * periods_per_window
                                           : growth_per_second_ * (now - window_started_at_) / second;
        before_window_ = growth;
        window_started_at_ = now;
        last_window_ = recent.fresh + recent.covered;
        pace_.fresh += (recent.fresh - pace_.fresh) / 4;
        pace_.covered += (recent.covered - pace_.covered) / 4;
        if (periods_ == periods_per_window || !can_afford(now)) return false;  // The first is warm-up.
        const std::int64_t least = exact ? usual / 16 : usual;
        const bool is_stale = graphs_ > 0 && last_graph_is_stale();
        if (is_stale && goes_on_as_before(growth, least) && !stale_budget_.allows(now)) return false;
        return stands_out(recent, least) || (recent.fresh > 0 && stands_out(growth, slow_growth_)) ||
               (is_stale && last_window_ > least);
    }

    // `bytes` are all that is live in the first step of the trial, or as it starts if it has none.
    bool is_due_in_trial(std::int64_t bytes, Nanoseconds now) {
        ++trials_;
        const bool grew = bytes - bytes_in_last_trial_ > growth_per_trial_;
        bytes_in_last_trial_ = bytes;
        graphs_in_trials_ += static_cast<int>(grew && trials_ > 1);
        const bool is_turn = graphs_in_trials_ <= 3 || (graphs_in_trials_ & (graphs_in_trials_ - 1)) == 0;
        return grew && trials_ > 1 && is_turn && can_afford(now);
    }

    // It takes two graphs to show what grows, so the budget never holds back the first pair or the second of
    // any pair. Nor does it once the last graph is stale.
    [[nodiscard]] bool can_afford(Nanoseconds now) const {
        return graphs_ == 0 || graphs_ % 2 == 1 || last_graph_is_stale() || budget_.allows(now);
    }

    // The last chance, for growth that the budget has left without a graph.
    [[nodiscard]] bool is_due_at_exit(Growth growth) const {
        const std::int64_t usual = growth_per_step_ * (periods_ - period_of_last_graph_);
        return periods_ >= 2L * periods_per_window && stands_out(growth, std::max(usual, slow_growth_ / 4));
    }

    // Resets the counts, so that graphs taken during set-up do not count against the loop.
    void note_first_step() { periods_ = period_of_last_graph_ = graphs_ = 0; }

    void note_graph(Nanoseconds start, Nanoseconds end) {
        ++graphs_;
        period_of_last_graph_ = periods_;
        budget_.spend(start, end);
        stale_budget_.spend(start, end);
        before_window_ = {};
        window_before_graph_ = last_window_;
        pace_ = {0, last_window_};
    }

private:
    static constexpr int periods_per_window = 6;

    // The last graph was taken early in the run, when a small leak beside a large one was hardly there.
    [[nodiscard]] bool last_graph_is_stale() const { return periods_ >= 12 * (period_of_last_graph_ + 1); }

    // A leak at an unchanged pace has little to add to its graphs. A single jump does not count as a change.
    [[nodiscard]] bool goes_on_as_before(Growth growth, std::int64_t least) const {
        return (pace_.fresh <= least || growth.fresh < slow_growth_) &&
               pace_.covered > std::max(least, window_before_graph_ / 2) &&
               pace_.covered < window_before_graph_ * 2;
    }

    // Python's free lists scatter part of any leak over ever new sites, so some fresh growth is expected.
    static bool stands_out(Growth growth, std::int64_t least) {
        return growth.fresh > std::max(least, growth.covered / 3);
    }

    std::int64_t growth_per_step_;
    std::int64_t growth_per_trial_;
    std::int64_t growth_per_second_;
    std::int64_t slow_growth_;  // So much in all gets a graph, however slowly it came.
    TimeBudget budget_{2 * second, 100};
    TimeBudget stale_budget_{0, 500};  // For a leak that goes on as before.
    std::int64_t periods_ = 0;
    std::int64_t period_of_last_graph_ = 0;
    Growth before_window_;
    Growth pace_;  // A moving average of the windows.
    std::int64_t last_window_ = 0;
    std::int64_t window_before_graph_ = 0;
    Nanoseconds window_started_at_ = 0;
    std::int64_t bytes_in_last_trial_ = 0;
    int graphs_ = 0;
    int trials_ = 0;
    int graphs_in_trials_ = 0;
};

}  // namespace stepleak::shim

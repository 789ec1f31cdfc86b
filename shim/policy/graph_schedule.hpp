#pragma once

#include <algorithm>
#include <cstdint>

#include "base/system.hpp"
#include "policy/budget.hpp"
#include "policy/suspicion.hpp"

namespace stepleak::shim {

// Decides when an object graph is due. Exit would be too late, since many leaks are gone by then.
class GraphSchedule {
public:
    bool is_due_after_epoch(Growth growth, bool is_step, bool exact, Nanoseconds now) {
        ++epochs_;
        if (window_started_at_ == 0) window_started_at_ = now;
        if (growth.left_behind > growth_per_step * epochs_per_window && can_afford(now)) return true;
        if (epochs_ % epochs_per_window != 0) return false;
        const Growth recent{growth.fresh - before_window_.fresh, growth.covered - before_window_.covered};
        const std::int64_t usual = is_step ? growth_per_step * epochs_per_window
                                           : growth_per_second * (now - window_started_at_) / second;
        before_window_ = growth;
        window_started_at_ = now;
        last_window_ = recent.fresh + recent.covered;
        pace_.fresh += (recent.fresh - pace_.fresh) / 4;
        pace_.covered += (recent.covered - pace_.covered) / 4;
        if (epochs_ == epochs_per_window || !can_afford(now)) return false;  // The first is warm-up.
        const std::int64_t least = exact ? usual / 16 : usual;
        const bool is_stale = graphs_ > 0 && last_graph_is_stale();
        if (is_stale && goes_on_as_before(growth, least) && !budget_.is_repaid(now)) return false;
        return stands_out(recent, least) || (recent.fresh > 0 && stands_out(growth, slow_growth)) ||
               (is_stale && last_window_ > least);
    }

    // `bytes` are all that is live in the first step of the trial, or as it starts if it has none.
    bool is_due_in_trial(std::int64_t bytes, Nanoseconds now) {
        ++trials_;
        const bool grew = bytes - bytes_in_last_trial_ > growth_per_trial;
        bytes_in_last_trial_ = bytes;
        graphs_in_trials_ += static_cast<int>(grew && trials_ > 1);
        const bool is_turn = graphs_in_trials_ <= 3 || (graphs_in_trials_ & (graphs_in_trials_ - 1)) == 0;
        return grew && trials_ > 1 && is_turn && can_afford(now);
    }

    // It takes two graphs to show what grows, so the budget never holds back the first pair or the second of
    // any pair. Once the last graph is stale, it holds back only that of a leak which goes on as before.
    [[nodiscard]] bool can_afford(Nanoseconds now) const {
        return graphs_ == 0 || graphs_ % 2 == 1 || last_graph_is_stale() || budget_.allows(now);
    }

    // The last chance, for growth that the budget has left without a graph.
    [[nodiscard]] bool is_due_at_exit(Growth growth) const {
        const std::int64_t usual = growth_per_step * (epochs_ - epoch_of_last_graph_);
        return epochs_ >= 2L * epochs_per_window && stands_out(growth, std::max(usual, growth_per_trial));
    }

    // What set-up has used must not be missing in the loop.
    void note_first_step() { epochs_ = epoch_of_last_graph_ = graphs_ = 0; }

    void note_graph(Nanoseconds start, Nanoseconds end) {
        ++graphs_;
        epoch_of_last_graph_ = epochs_;
        budget_.spend(start, end);
        before_window_ = {};
        window_before_graph_ = last_window_;
        pace_ = {0, last_window_};
    }

private:
    static constexpr int epochs_per_window = 6;
    // Half of the default limits.
    static constexpr std::int64_t growth_per_step = 2 << 10;
    static constexpr std::int64_t growth_per_second = 32 << 10;
    static constexpr std::int64_t growth_per_trial = 64 << 10;
    static constexpr std::int64_t slow_growth = 256 << 10;

    // Small leaks hide behind a large one, and were hardly there when the first graphs were taken.
    [[nodiscard]] bool last_graph_is_stale() const { return epochs_ >= 12 * (epoch_of_last_graph_ + 1); }

    // Such a leak has little to add to its graphs, and waits until another is cheap. One jump is no change.
    [[nodiscard]] bool goes_on_as_before(Growth growth, std::int64_t least) const {
        return (pace_.fresh <= least || growth.fresh < slow_growth) &&
               pace_.covered > std::max(least, window_before_graph_ / 2) &&
               pace_.covered < window_before_graph_ * 2;
    }

    // Python's free lists scatter part of any leak over ever new sites.
    static bool stands_out(Growth growth, std::int64_t least) {
        return growth.fresh > std::max(least, growth.covered / 3);
    }

    TimeBudget budget_{2 * second, 100};
    std::int64_t epochs_ = 0;
    std::int64_t epoch_of_last_graph_ = 0;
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

// Decides when a snapshot is taken by the clock.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/system.hpp"

namespace stepleak::shim {

// Ticks are frequent at first, so that a short process has enough of them. After a step, the next tick
// comes only if the following step takes much longer.
class TickSchedule {
public:
    constexpr explicit TickSchedule(Nanoseconds now)
        : working_since_(now), last_step_at_(now), due_at_(now + shortest_gap) {}

    [[nodiscard]] Nanoseconds due_at() const { return due_at_; }

    void note_tick(Nanoseconds now) {
        // A parent that has waited for its child to start up does its own work only now.
        if (!has_stepped_ && now - due_at_ > std::max(500 * millisecond, (now - working_since_) / 4))
            working_since_ = now;
        due_at_ = now + usual_gap(now);
    }

    void note_step(Nanoseconds now) {
        due_at_ = now + std::clamp(4 * (now - last_step_at_), usual_gap(now), 300 * second);
        last_step_at_ = now;
        has_stepped_ = true;
    }

    // For a pause that is no part of the job's step.
    void postpone(Nanoseconds pause) {
        last_step_at_ += pause;
        due_at_ += pause;
    }

private:
    static constexpr Nanoseconds shortest_gap = 20 * millisecond;

    [[nodiscard]] Nanoseconds usual_gap(Nanoseconds now) const {
        return std::clamp((now - working_since_) / 16, shortest_gap, second);
    }

    Nanoseconds working_since_;
    Nanoseconds last_step_at_;
    Nanoseconds due_at_;
    bool has_stepped_ = false;
};

}  // namespace stepleak::shim

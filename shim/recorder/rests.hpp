// Tells when the main loop has rested for several steps' time, as it does during an evaluation.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/system.hpp"

namespace stepleak::shim {

class RestSchedule {
public:
    constexpr explicit RestSchedule(Nanoseconds now) : last_turn_at_(now) {}

    // When to ask begins() next.
    [[nodiscard]] Nanoseconds due_at() const { return due_at_; }

    void note_turn(Nanoseconds now) {
        const Nanoseconds step = now - std::exchange(last_turn_at_, now);
        const int doublings = std::min(std::max(rests_ - rests_of_any_length, 0) / rests_per_doubling, 20);
        // A step that took in a rest says nothing about the next.
        if (!std::exchange(is_overdue_, false) || usual_step_ == 0 || step < usual_step_) usual_step_ = step;
        half_ = std::max(shortest_half, 2 * std::min(usual_step_, 60 * second)) << doublings;
        due_at_ = now + half_;
    }

    // The second half counts from the job's next allocation. So a loop that only waited, as for its data,
    // takes its next step before a rest begins.
    bool begins(Nanoseconds now) {
        if (now < due_at_) return false;
        const bool has_begun = std::exchange(is_overdue_, true);
        due_at_ = has_begun ? INT64_MAX : now + half_;
        rests_ += has_begun ? 1 : 0;
        return has_begun;
    }

    // For a pause that is no part of the job's step.
    void postpone(Nanoseconds pause) {
        last_turn_at_ += pause;
        if (due_at_ != INT64_MAX) due_at_ += pause;
    }

private:
    // The agent changes a class at each rest, and Python stops optimising one that has changed a thousand
    // times. So rests must be twice as long after each few.
    static constexpr Nanoseconds shortest_half = 10 * millisecond;
    static constexpr int rests_of_any_length = 32;
    static constexpr int rests_per_doubling = 8;

    Nanoseconds last_turn_at_;
    Nanoseconds due_at_ = INT64_MAX;
    Nanoseconds half_ = 0;
    Nanoseconds usual_step_ = 0;
    int rests_ = 0;
    bool is_overdue_ = false;  // The first half has passed.
};

}  // namespace stepleak::shim

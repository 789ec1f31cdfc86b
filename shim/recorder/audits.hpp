#pragma once

#include <algorithm>
#include <cstdint>

namespace stepleak::shim {

// Decides in which periods the default mode traces every block, muted callers included.
//
// The first steps are audited, then single ones at growing gaps, the same on every rank. When the
// bytes of the muted callers reach a new high, one may have begun to leak: that starts an audit too,
// and one twice as long each time it happens again, which catches leaks that come only now and then.
// Credits keep audits to one period in 48 in the long run, however noisy the job is.
class AuditSchedule {
public:
    static constexpr int first_steps = 16;

    void request(int periods) { left_ = std::max(left_, std::min(periods, credits_ / periods_per_credit)); }

    // True if the next period is to be audited.
    bool end_period(std::int64_t bytes) {
        ++period_;
        credits_ = std::min(credits_ + 1, most_credits);
        if (!auditing_) watch(bytes);
        if (period_ == next_routine_) {
            request(1);
            // The gaps are odd and differ, so that they do not keep missing a loop's every Nth step.
            next_routine_ += std::min(period_, longest_gap) + period_ % 14 * 2 + 1;
        }
        auditing_ = left_ > 0;
        if (auditing_) {
            --left_;
            credits_ -= periods_per_credit;
        }
        return auditing_;
    }

    // The muted callers' bytes take in the error of each sleep, so its new high starts no longer audit.
    void note_calm_sleep() { length_ = 1; }

    // True from an audit that a new high has started until its blocks are old enough to count as survivors.
    [[nodiscard]] bool is_searching() const { return period_ < search_ends_; }

private:
    static constexpr int periods_per_credit = 48;
    static constexpr int most_credits = 64 * periods_per_credit;
    static constexpr int longest_audit = 64;
    static constexpr std::int64_t longest_gap = 256;
    static constexpr std::int64_t window = 256;
    static constexpr std::int64_t tolerance = std::int64_t{16} << 10;

    void watch(std::int64_t bytes) {
        high_in_window_ = std::max(high_in_window_, bytes);
        if (high_ == unknown) high_ = bytes;
        if (bytes > high_ + tolerance && credits_ >= length_ * periods_per_credit) {
            request(length_);
            // A first new high is often only the callers that were just muted.
            if (length_ > 1) search_ends_ = period_ + length_ + 2;
            length_ = std::min(length_ * 2, longest_audit);
            high_ = bytes;
            window_start_ = period_;
        } else if (period_ - window_start_ >= window) {
            // An old high, such as start-up's, must not hide a later climb.
            if (high_in_window_ <= high_ + tolerance) length_ = std::max(length_ / 2, 1);
            high_ = std::min(high_, high_in_window_);
            high_in_window_ = unknown;
            window_start_ = period_;
        }
    }

    static constexpr std::int64_t unknown = INT64_MIN;

    std::int64_t period_ = 0;
    std::int64_t next_routine_ = 40;
    std::int64_t high_ = unknown;
    std::int64_t high_in_window_ = unknown;
    std::int64_t window_start_ = 0;
    std::int64_t search_ends_ = 0;
    int credits_ = most_credits;
    int left_ = 0;
    int length_ = 1;
    bool auditing_ = false;
};

}  // namespace stepleak::shim

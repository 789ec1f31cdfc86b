#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace stepleak::analyzer {

// A line on standard error that counts finished pieces of work, and is wiped at the end. It only shows on a
// terminal, once the work has taken a while. Calls must not overlap.
class Progress {
public:
    Progress(std::string_view activity, std::size_t total) : activity_(activity), total_(total) {}
    ~Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    Progress(Progress&&) = delete;
    Progress& operator=(Progress&&) = delete;

    void advance();

private:
    using Clock = std::chrono::steady_clock;

    std::string_view activity_;
    std::size_t total_;
    std::size_t done_ = 0;
    Clock::time_point next_draw_ = Clock::now() + std::chrono::milliseconds(300);
    bool is_shown_ = false;
};

// Whether lines can be redrawn there: a terminal that is not dumb, and that we have in the foreground.
bool can_redraw(int descriptor);

}  // namespace stepleak::analyzer

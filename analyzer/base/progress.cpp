#include "base/progress.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "base/descriptor.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::string_view wipe_line = "\r\x1b[K";

}  // namespace

bool can_redraw(int descriptor) {
    if (::isatty(descriptor) == 0) return false;
    const char* kind = std::getenv("TERM");
    const pid_t foreground = ::tcgetpgrp(descriptor);
    return (kind == nullptr || std::string_view(kind) != "dumb") &&
           (foreground < 0 || foreground == ::getpgrp());
}

Progress::~Progress() {
    if (is_shown_) write_all(STDERR_FILENO, wipe_line);
}

void Progress::advance() {
    if (++done_ >= total_ || Clock::now() < next_draw_) return;
    next_draw_ = Clock::now() + std::chrono::milliseconds(100);
    if (!can_redraw(STDERR_FILENO)) return;
    is_shown_ = true;
    write_all(STDERR_FILENO, fmt::format("{}stepleak: {} {} of {} ({}%)", wipe_line, activity_, done_, total_,
                                         100 * done_ / total_));
}

}  // namespace stepleak::analyzer

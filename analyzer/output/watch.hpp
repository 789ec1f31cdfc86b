// A running job at a glance.
#pragma once

#include <string>

#include "findings/report.hpp"
#include "output/screen.hpp"

namespace stepleak::analyzer {

// One screen, to be drawn over the last.
std::string render_watch_screen(const Report& report, Terminal terminal);

// The same as one line, for a log.
std::string render_watch_line(const Report& report);

}  // namespace stepleak::analyzer

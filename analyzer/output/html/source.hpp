// The lines around a frame, from the file as it is now.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

struct Excerpt {
    std::uint32_t first_line = 0;
    std::vector<std::string> lines;
    std::string problem;  // Why there are none.
};

// The user's line of each site that matters, and the innermost Python line of the cause.
std::vector<const Frame*> frames_to_quote(const Finding& finding);

// A dump may name any file, so only source files are read. One that was edited after the run started gives no
// lines, since they might be the wrong ones.
Excerpt read_excerpt(const Frame& frame, std::uint64_t run_start_ns);

}  // namespace stepleak::analyzer

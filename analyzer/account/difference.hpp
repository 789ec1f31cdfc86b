// The net change between two moments of a run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "run/dump.hpp"

namespace stepleak::analyzer {

struct SiteChange {
    Domain domain;
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
    std::vector<Frame> frames;
};

struct Difference {
    std::string from;
    std::string to;
    std::int64_t bytes = 0;
    bool exact = true;
    std::size_t process_count = 0;
    std::map<Domain, std::int64_t> domains;
    std::vector<SiteChange> sites;  // The largest change, up or down, first.
    Remarks warnings;
};

// Sums the main processes that have both moments, and their workers. Throws Error if none has.
Difference find_difference(const Dump& dump, const std::string& from, const std::string& to);

}  // namespace stepleak::analyzer

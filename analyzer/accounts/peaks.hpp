// What was live at each domain's high-water mark, and when memory ran out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/process.hpp"
#include "model/report.hpp"
#include "model/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// The sites of one line of the user's code, in one domain and on one device.
struct LiveLine {
    Live live;
    Site largest;  // Its rates are 0.
};

struct LiveSet {
    std::int64_t bytes = 0;
    std::vector<LiveLine> lines;  // The largest, in that order.
    std::size_t lines_left_out = 0;
    std::int64_t bytes_left_out = 0;
};

struct Peak {
    Domain domain{};
    std::uint64_t steps_before = 0;
    double seconds = 0;
    bool exact = false;  // False if it is only the highest snapshot, as after a kill.
    LiveSet set;
};

struct Peaks {
    ProcessSummary process;
    std::vector<Peak> domains;  // The largest first.
    LiveSet at_failure;         // On the device of process.accounts.out_of_memory.
};

Peaks find_peaks(const ProcessSummary& summary, const Settings& settings, std::size_t most_lines,
                 Symbolizer& symbolizer);

}  // namespace stepleak::analyzer

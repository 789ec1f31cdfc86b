// Everything that the report says about one process.
#pragma once

#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/report.hpp"
#include "model/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

struct Examination {
    std::vector<Finding> findings;
    std::vector<Plateau> plateaus;
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
};

// Also fills in what the summary says of the process's memory and boundaries.
Examination examine(const Process& process, const Timeline& timeline, const Settings& settings,
                    Symbolizer& symbolizer, ProcessSummary& summary);

}  // namespace stepleak::analyzer

// Everything that the report says about one process.
#pragma once

#include <vector>

#include "findings/drift_findings.hpp"
#include "findings/report.hpp"
#include "records/process.hpp"
#include "run/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

struct Examination {
    std::vector<Finding> findings;
    std::vector<Plateau> plateaus;
    Remarks gaps;
    Remarks notes;
    Remarks warnings;
};

// Also fills in what the summary says of the process's memory and boundaries.
Examination examine(const Process& process, const Timeline& timeline, const Limits& limits,
                    Symbolizer& symbolizer, const LoadParent& load_parent, ProcessSummary& summary);

}  // namespace stepleak::analyzer

// Turns the growth of one process into findings.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "detect/growth.hpp"
#include "detect/scales.hpp"
#include "explain/explain.hpp"
#include "model/report.hpp"
#include "model/user_code.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// One process, and what has been worked out about it.
struct Subject {
    const Process& process;
    const Timeline& timeline;
    const Scales& scales;
    const Limits& limits;
    UserLines& lines;
    Symbolizer& symbolizer;
};

// The summary of the finding that holds all growth too small for one of its own. It gates only as part of a
// sum.
inline constexpr std::string_view scattered_growth = "Small growth on many lines";

// Growth below this is not reported.
double smallest_reported(const Limits& limits, Unit unit);

// One finding for each cause, and one for each line that the causes leave out. Each has one share and no id
// yet.
std::vector<Finding> make_findings(const Subject& subject, std::span<const Growth> growths,
                                   std::vector<Cause> causes);

// "train.py:22", or the native function, that a stack is blamed on.
std::string place_of(const Subject& subject, StackId stack);

// At most a hundred or so points, evenly spread.
Curve thin_curve(const Series& series);

}  // namespace stepleak::analyzer

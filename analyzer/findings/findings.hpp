// Turns the growth of one process into findings.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "findings/report.hpp"
#include "holders/explain.hpp"
#include "symbols/symbolizer.hpp"
#include "symbols/user_code.hpp"
#include "trend/scales.hpp"
#include "trend/search.hpp"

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

// The growths that will be one finding, and what that is about.
struct Draft : Cause {
    Topic topic{};
    std::map<Resource, double> pinned{};  // Per unit, where the growths leave it out.
};

double rate_of(const Cause& cause, std::span<const Growth> growths);

// A holder that only a rule knows of.
Holder keeper_in(const Rule& rule);

// One finding for each cause, and one for each line that the causes leave out. Each has one share and no id
// yet.
std::vector<Finding> make_findings(const Subject& subject, std::vector<Growth> growths,
                                   std::vector<Draft> causes);

// "train.py:22", or the native function, that a stack is blamed on.
std::string place_of(const Subject& subject, StackId stack);

// At most a hundred or so points, evenly spread.
Curve thin_curve(const Series& series);

}  // namespace stepleak::analyzer

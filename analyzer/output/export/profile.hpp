#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "output/formats.hpp"
#include "symbols/call_tree.hpp"

namespace stepleak::analyzer {

// What is live at one moment, or what was gained between two, summed over processes.
struct Profile {
    CallTree tree;
    std::map<std::pair<Domain, CallTree::Index>, Live> samples;
    Remarks warnings;
};

Profile make_profile(const ExportRequest& request);

}  // namespace stepleak::analyzer

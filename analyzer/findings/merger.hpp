#pragma once

#include <map>
#include <string>
#include <vector>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// Merges the equal findings of many processes as they come, so that only one copy of their stacks is kept.
class Merger {
public:
    void add(Finding finding);

    // Gives each finding its id, ranks, domains and any text that it lacks.
    std::vector<Finding> finish(const Report& report) &&;

private:
    std::map<std::string, Finding> findings_;
};

}  // namespace stepleak::analyzer

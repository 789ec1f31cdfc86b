// Which processes of a dump are read, and which of their snapshots are steps and trials.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepleak::analyzer {

enum class TrialChoice : std::uint8_t { automatic, explicit_calls, constructions, marks, none };

struct Selection {
    std::optional<std::set<int>> ranks;
    std::string steps = "auto";  // Or "none", or the name of a step kind.
    TrialChoice trials = TrialChoice::automatic;
    std::string trial_mark;   // The label for TrialChoice::marks.
    std::string run;          // Chooses among the runs of a reused folder. The latest if empty.
    bool one_launch = false;  // Reads only the files with that token, and misses no rank of other launches.
    std::vector<std::string> symbol_folders;
    std::set<std::string> live_files;  // Of processes that have just shown that they run.
};

}  // namespace stepleak::analyzer

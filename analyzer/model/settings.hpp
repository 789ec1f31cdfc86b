// What the user can choose about an analysis, from the command line or a configuration file.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepleak/format.hpp"

namespace stepleak::analyzer {

enum class Unit : std::uint8_t { step, trial, second };

inline constexpr std::array<std::string_view, 3> unit_names = {"step", "trial", "second"};
inline constexpr std::array<Unit, 3> all_units = {Unit::step, Unit::trial, Unit::second};

constexpr std::string_view name_of(Unit unit) { return unit_names.at(static_cast<std::size_t>(unit)); }
constexpr std::string_view name_of(format::Domain domain) {
    return format::domain_names.at(static_cast<std::size_t>(domain));
}

// Bytes per unit that one finding may gain in one process.
struct Limits {
    std::map<Unit, double> overall = {{Unit::step, 4096}, {Unit::trial, 131072}, {Unit::second, 65536}};

    // A domain with a limit of its own is held to that one, and does not count towards the overall limit.
    std::map<std::pair<format::Domain, Unit>, double> by_domain;

    // For growth that has no site. A unit without a limit never gates.
    std::map<Unit, double> unexplained;
};

// Which snapshots are steps: `--steps`.
enum class StepChoice : std::uint8_t { automatic, explicit_calls, updates, forwards, none };

// Which snapshots start trials: `--trials`.
enum class TrialChoice : std::uint8_t { automatic, explicit_calls, constructions, marks, none };

struct Settings {
    Limits limits;
    std::map<Unit, double> warm_up;  // So many first steps, trials or seconds are not judged.
    std::optional<std::set<int>> ranks;
    StepChoice steps = StepChoice::automatic;
    TrialChoice trials = TrialChoice::automatic;
    std::string trial_mark;   // The label for TrialChoice::marks.
    std::string run;          // Chooses among the runs of a reused folder. The latest if empty.
    bool one_launch = false;  // Reads only the files with that token, and misses no rank of other launches.
    std::vector<std::string> symbol_folders;
    std::set<std::string> live_files;  // Of processes that have just shown that they run.
};

}  // namespace stepleak::analyzer

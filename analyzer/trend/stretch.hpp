// Finds the stretch in which a floor rises steadily up to the end of the run.
#pragma once

#include <cstddef>
#include <optional>

#include "base/quantity.hpp"
#include "trend/floor.hpp"

namespace stepleak::analyzer {

struct Stretch {
    double from = 0;
    double to = 0;  // The last rise.
    double rate = 0;
    std::size_t rises = 0;
};

// The shortest stretch that counts in a run of this length.
double min_length(Unit unit, double run);

// How much longer than its usual pauses a leak may rest at the end of the run.
double slack(Unit unit, double length, double usual_pause);

// Rises that recur: at every point, every Nth or at random.
std::optional<Stretch> find_steady_stretch(const Floor& floor, Unit unit);

// Ever rarer and larger rises, as of a buffer that grows by a factor whenever it is full.
std::optional<Stretch> find_geometric_stretch(const Floor& floor, Unit unit);

}  // namespace stepleak::analyzer

// What only an event loop's timers keep, such as a closed connection until its keep-alive timeout.
#pragma once

#include <vector>

#include "holders/gains.hpp"

namespace stepleak::analyzer {

struct Waiting {
    std::vector<NodeId> timers;  // For each node: the one that will let go of it, or 0.
    double growth = 0;           // How many times as much they keep once they fire as fast as they are set.
};

Waiting find_waiting(const Gains& gains);

}  // namespace stepleak::analyzer

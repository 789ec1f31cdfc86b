// What the detector hands on: the sites of one process that still grow at the end of the run.
#pragma once

#include "model/process.hpp"
#include "model/settings.hpp"

namespace stepleak::analyzer {

// A site has at most one.
struct Growth {
    SiteId site = 0;
    Unit unit = Unit::step;
    double bytes_per_unit = 0;
    double blocks_per_unit = 0;
    SnapshotIndex first = 0;  // The stretch in which it grows.
    SnapshotIndex last = 0;
};

}  // namespace stepleak::analyzer

// Who holds the arrays that outlive steps, from a sketch.
#pragma once

#include <map>
#include <vector>

#include "holders/holder.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {

// Arrays whose paths read the same. Those of a model go by the path to its outermost module.
struct ArrayHolder {
    HolderPath path;
    bool is_model = false;
    std::map<SiteId, double> bytes_by_site{};
};

// As the last sketch up to `moment` shows them, or else the first. Empty if there is none or it is damaged.
std::vector<ArrayHolder> find_array_holders(const Process& process, SnapshotIndex moment);

}  // namespace stepleak::analyzer

// Says who holds what grows in one process.
#pragma once

#include <span>
#include <vector>

#include "holders/holder.hpp"
#include "run/remarks.hpp"
#include "trend/search.hpp"

namespace stepleak::analyzer {

// Growing sites with one holder. Each cause becomes a finding, with a rate, id, curve and frames from its
// sites.
struct Cause {
    std::vector<std::size_t> growths;  // Positions in the input, of one unit, each in one cause at most.
    bool first_is_cause = false;       // growths[0] leads the sites even if it is not the largest.
    Holder holder;
    std::vector<ObjectGrowth> objects;
    std::optional<Kept> kept;
    SiteId object_site = 0;  // Of the Python object that has a typical block, if it is gained too.
    SiteId owner_site = 0;   // Of the native block that holds the pointer, where that is known.
};

struct Explanation {
    std::vector<Cause> causes;  // Growth in no cause is merged by the innermost line of the user's code.
    Remarks notes;
    Remarks warnings;
};

// Called for every judged process, with no growth too, and from several threads at once.
Explanation explain(const Process& process, const Timeline& timeline, std::span<const Growth> growths);

}  // namespace stepleak::analyzer

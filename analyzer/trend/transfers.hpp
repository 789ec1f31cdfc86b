// Bytes that move from one site to another look like growth at the second.
#pragma once

#include <vector>

#include "trend/search.hpp"

namespace stepleak::analyzer {

// The untraced site, and those of `others` whose blocks it may hold between audits. Their sum does not jump
// when an audit starts or ends.
Sites with_audited_sites(const SiteHistory& untraced, const Sites& others);

// Takes off the growth what `others` steadily lose, such as the first contents of a buffer that is being
// overwritten: in the same pool, or at the same rate in another pool of the host.
void discount_transfers(const Process& process, const Scales& scales, const Sites& others,
                        std::vector<Growth>& growths);

}  // namespace stepleak::analyzer

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/process.hpp"

namespace stepleak::analyzer {

// The live bytes of the chosen sites, for each snapshot.
std::vector<std::int64_t> live_bytes(const Process& process,
                                     const std::function<bool(const SiteHistory&)>& choose);

}  // namespace stepleak::analyzer

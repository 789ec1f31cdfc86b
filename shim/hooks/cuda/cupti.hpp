// The second back end: CUPTI's callbacks report the driver calls, and the wrappers only forward them.
#pragma once

#include <cstdint>

#include "base/guards.hpp"

namespace stepleak::shim::cuda {

enum class BackEnd : std::uint8_t { undecided, hooks, cupti };

// Decides at the job's first call, by which time its own copy of CUPTI is loaded if it has one.
BackEnd choose_back_end(const Inside&);

// Goes back to the hooks, after a call for which no callback came.
void abandon_cupti();

void forget_back_end();

}  // namespace stepleak::shim::cuda

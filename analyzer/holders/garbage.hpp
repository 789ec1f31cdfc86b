// How much garbage piles up before Python's collector takes it.
#pragma once

#include "holders/gains.hpp"

namespace stepleak::analyzer {

// Empty unless the cause is plain objects in cycles or behind timers, and the collector is at work. A graph
// at exit must not be given: by then, what the job's functions kept alive looks like garbage too.
std::optional<Capacity> find_garbage_capacity(const Gains& gains);

}  // namespace stepleak::analyzer

#pragma once

#include <span>

#include "explain/explain.hpp"

namespace stepleak::analyzer {

// Where NCCL's communicators pile up, makes one cause of their memory and of the process groups around them.
void gather_communicators(const Process& process, const Timeline& timeline, std::span<const Growth> growths,
                          Explanation& explanation);

}  // namespace stepleak::analyzer

#pragma once

#include <span>

#include "findings/findings.hpp"

namespace stepleak::analyzer {

// Where NCCL's communicators pile up, makes one cause of their memory and of the process groups around them.
void gather_communicators(const Subject& subject, std::span<const Growth> growths,
                          std::vector<Draft>& causes);

}  // namespace stepleak::analyzer

#pragma once

#include "model/process.hpp"

namespace stepleak::analyzer {

// Moves heap blocks and mappings that NCCL asked for, on any thread, to its domain. The shim has done that
// for device and pinned memory.
void assign_nccl_sites(Process& process);

}  // namespace stepleak::analyzer

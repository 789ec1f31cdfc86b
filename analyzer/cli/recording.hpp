// What `run` and `attach` both tell the shim.
#pragma once

#include <cstdint>
#include <string>

#include "cli/commands.hpp"

namespace stepleak::analyzer {

std::string new_run_name();

// The shim looks for the holders of growth near this.
std::int64_t limit_for_shim(const Limits& limits, Unit unit);

// 0 if none is given. Throws Error.
std::uint64_t max_dump_size(const Arguments& given);

}  // namespace stepleak::analyzer

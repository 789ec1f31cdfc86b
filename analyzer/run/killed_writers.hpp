// A fatal signal can stop a process between creating its file and the first write, or inside a write. Pools
// end their workers with one, so healthy jobs leave such files. Only the time of the death tells
// them from those of a full disk or a broken copy.
#pragma once

#include <span>
#include <string_view>

#include "run/run.hpp"

namespace stepleak::analyzer {

// Takes back the damage of a file that lacks only the write in which its process died. It has its `ending`.
void excuse_cut_write(Member& member);

// Whether an empty file at this path is that of a child that was killed in its first second.
bool was_killed_at_start(std::string_view path, std::span<const Member> members);

}  // namespace stepleak::analyzer

// A fatal signal can stop a process between creating its file and the first write, or inside a write. Pools
// end their workers with one, so healthy jobs leave such files. Only the parent's record of the death tells
// them from those of a full disk or a broken copy.
#pragma once

#include <span>
#include <string_view>

#include "run/children.hpp"
#include "run/run.hpp"

namespace stepleak::analyzer {

// Takes back the damage of a file that lacks only the write in which its process died.
void excuse_cut_write(Member& member, const Relatives& relatives);

// Whether an empty file at this path is that of a child that was killed before it did real work.
bool was_killed_at_start(std::string_view path, std::span<const Member> members, const Relatives& relatives);

}  // namespace stepleak::analyzer

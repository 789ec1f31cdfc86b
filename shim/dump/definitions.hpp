// Writes each site, stack, frame, string and module once, when a record first needs it.
#pragma once

#include "base/guards.hpp"

namespace stepleak::shim {

// Queues the definitions that define_site has gathered.
void queue_definitions(const Locked&);

void reset_definitions();

}  // namespace stepleak::shim

// Writes each site, stack, frame, string and module once, when a record first needs it.
#pragma once

#include "ledger/sites.hpp"

namespace stepleak::shim {

void define_pool(const Locked&, PoolId id);
void define_step_kind(const Locked&, StepKindId id);

// Queues the definitions that define_site has gathered.
void queue_definitions(const Locked&);

void reset_definitions();

}  // namespace stepleak::shim

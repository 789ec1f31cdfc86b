// Counts each thread in the mmap domain, at the site that started it, for as long as the C library keeps its
// stack: until it is joined or ends detached, and then while the stack waits to be used again.
#pragma once

#include <pthread.h>

#include "ledger/ledger.hpp"

namespace stepleak::shim {

// Before pthread_create. `none` if the job brings a stack of its own, which is counted already.
SiteId site_for_new_stack(const pthread_attr_t* attributes);

void add_thread_stack(SiteId site, const pthread_t* thread);

// Before a snapshot: takes off the stacks that are gone. At a step or a tick, only after a new thread.
void settle_thread_stacks(const Locked&, format::Boundary boundary);

void reset_thread_stacks();

}  // namespace stepleak::shim

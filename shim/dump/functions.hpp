// Names the native frames of the sites that grow, so that a verdict needs none of the job's libraries.
#pragma once

#include "base/guards.hpp"
#include "dump/dump.hpp"
#include "ledger/ledger.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

// Call it for each site that a snapshot lists, once that is defined.
void note_height(const Locked&, SiteId site);

// Reads the symbol tables of the libraries in which frames wait for a name, and adds {frame, string} for
// each. `define` must put that string into the dump.
void name_functions(const Locked&, Payload& record, void (*define)(const Locked&, StringId));

bool has_unnamed_functions();
void reset_functions();

}  // namespace stepleak::shim

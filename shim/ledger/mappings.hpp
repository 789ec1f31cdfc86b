// The job's own mappings. Unlike blocks, they can be released in parts.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

// Replaces whatever was recorded in the range. With the site `none` it is only reserved, and takes no memory.
void add_mapping(const Locked&, SiteId site, std::uintptr_t start, std::size_t size);

bool has_reservation(const Locked&, std::uintptr_t start, std::size_t size);

// Charges the reserved parts of the range to the site. With `none`, such parts are reserved again.
void commit_mappings(const Locked&, SiteId site, std::uintptr_t start, std::size_t size);

// Gives the site of the lowest mapping that lost bytes, or `none`.
SiteId remove_mappings(const Locked&, std::uintptr_t start, std::size_t size);

void reset_mappings();

}  // namespace stepleak::shim

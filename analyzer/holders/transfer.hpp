// Tells memory that is replaced in place from memory that one holder gains while another loses as much.
#pragma once

#include <optional>
#include <span>

#include "holders/ownership.hpp"

namespace stepleak::analyzer {

// Whether the blocks of `gaining` go into the very container that those of `losing` leave, or into parallel
// slots of its owner: a prefilled ring that is overwritten, or a data set that is converted in place. Empty
// if no graph can tell. The first loads up to two graphs.
std::optional<bool> have_one_holder(const Process& process, std::span<const SiteId> gaining,
                                    std::span<const SiteId> losing);
std::optional<bool> have_one_holder(const Ownership& owners, std::span<const SiteId> gaining,
                                    std::span<const SiteId> losing);

}  // namespace stepleak::analyzer

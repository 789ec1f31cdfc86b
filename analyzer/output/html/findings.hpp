#pragma once

#include "output/html/values.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer::page {

// The position among the report's processes of the one that has the most of it.
std::size_t largest_share(const Finding& finding);

// What a finding's card shows, source lines included. Its stacks go into the tree.
Json finding_json(const Finding& finding, const Report& report, const Dump& dump, Detail detail,
                  CallTree& tree);

}  // namespace stepleak::analyzer::page

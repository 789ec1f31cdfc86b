// The finding that a word or a holder belongs to. Each gives null if there is none.
#pragma once

#include <string_view>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// By its id, or its number in the report.
const Finding* named_finding(const Report& report, std::string_view name);

// By the start of its id, or by a line that allocates for it, such as "train.py:22".
const Finding* finding_like(const Report& report, std::string_view word);

// The one that grows in the container or chain on this holder's path, in the process of that file.
const Finding* finding_behind(const Report& report, std::size_t process, const Holder& holder);

}  // namespace stepleak::analyzer

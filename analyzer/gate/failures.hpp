// Which processes kept a job from finishing its work.
#pragma once

#include <cstddef>
#include <map>
#include <variant>

#include "findings/report.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

using Failure = std::variant<remark::JobFailed, remark::Shortfall>;

// By position in the dump's members.
std::map<std::size_t, Failure> find_failures(const Dump& dump, const Report& report);

}  // namespace stepleak::analyzer

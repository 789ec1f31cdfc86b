#pragma once

#include <span>

#include "detect/growth.hpp"
#include "model/accounts.hpp"
#include "model/process.hpp"
#include "model/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// Reconciles a process's sites with its resident and device memory, and explains a failed request.
Accounts settle_accounts(const Process& process, const Timeline& timeline, std::span<const Growth> growths,
                         Symbolizer& symbolizer);

}  // namespace stepleak::analyzer

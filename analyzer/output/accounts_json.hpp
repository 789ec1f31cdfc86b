#pragma once

#include "account/accounts.hpp"
#include "output/json.hpp"

namespace stepleak::analyzer {

// A process's `memory` member.
Json accounts_json(const Accounts& accounts);

}  // namespace stepleak::analyzer

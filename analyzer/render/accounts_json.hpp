#pragma once

#include "model/accounts.hpp"
#include "render/json.hpp"

namespace stepleak::analyzer {

// A process's `memory` member.
Json accounts_json(const Accounts& accounts);

}  // namespace stepleak::analyzer

#pragma once

#include "holders/ownership.hpp"
#include "holders/tensors.hpp"
#include "run/remarks.hpp"

namespace stepleak::analyzer {

// A note for each holder of models that the user's code has dropped and a library has not. Meant for the
// graph at exit, where one trial is enough to show them.
Remarks find_leftover_models(const Ownership& owners, const Tensors& tensors);

}  // namespace stepleak::analyzer

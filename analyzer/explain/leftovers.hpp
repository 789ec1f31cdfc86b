#pragma once

#include <string>
#include <vector>

#include "explain/ownership.hpp"
#include "explain/tensors.hpp"

namespace stepleak::analyzer {

// A note for each holder of models that the user's code has dropped and a library has not. Meant for the
// graph at exit, where one trial is enough to show them.
std::vector<std::string> find_leftover_models(const Ownership& owners, const Tensors& tensors);

}  // namespace stepleak::analyzer

// What the interpreter keeps for reuse after the job has dropped it: dead tuples in its free lists, and the
// names that only its cache of attribute look-ups refers to. Both are bounded, but take many steps to fill.
#pragma once

#include <cstddef>

#include "base/containers.hpp"

namespace stepleak::shim {

struct Spare {
    Address block;
    std::size_t size;  // As near as its type tells.
};

// Call it once, with the GIL. A store that it does not find counts as empty.
void find_python_spares();

// The caller holds the GIL. False if they cannot be listed now.
[[nodiscard]] bool list_python_spares(Vector<Spare>& spares);

}  // namespace stepleak::shim

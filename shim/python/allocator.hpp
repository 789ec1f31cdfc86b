// Hooks on Python's memory and object allocators. Both calls need the GIL.
#pragma once

namespace stepleak::shim {

void wrap_python_allocators();

// tracemalloc.stop() removes every wrapper that came after its start. This puts ours back.
void rewrap_python_allocators_if_dropped();

}  // namespace stepleak::shim

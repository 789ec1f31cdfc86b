#pragma once

#include <string>

namespace stepleak::analyzer {

// The shim that belongs to this executable. Throws Error with the places that were tried.
std::string find_shim();

// A path of the same file that survives LD_PRELOAD, which splits at spaces and colons and expands `$LIB`.
std::string preloadable(const std::string& path);

// Our LD_PRELOAD with the shim first, and once: it passes each call on to the allocator after it.
std::string preload_list(const std::string& shim);

}  // namespace stepleak::analyzer

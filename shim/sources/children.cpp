// The processes that this one starts.
#include "sources/sources.hpp"

namespace stepleak::shim {

void start_child_hooks() {}

constinit const Source child_source{};

}  // namespace stepleak::shim

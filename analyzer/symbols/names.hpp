#pragma once

#include <string>
#include <string_view>

namespace stepleak::analyzer {

// Demangles a symbol and drops its return type, template arguments, parameters, version and clone suffix.
std::string short_function_name(std::string_view symbol);

}  // namespace stepleak::analyzer

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stepleak::analyzer {

// Reads a file or a pipe that the user named. Throws Error, which calls it the `what`, if that fails, if it
// has more than `max_size` bytes or if it is UTF-16.
std::string read_text_file(const std::string& path, std::string_view what, std::size_t max_size);

}  // namespace stepleak::analyzer

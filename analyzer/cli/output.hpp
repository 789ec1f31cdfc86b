#pragma once

#include <string>
#include <string_view>

namespace stepleak::analyzer {

// The value of an environment variable, empty if it is not set.
std::string_view variable(const char* name);
std::string variable_or(const char* name, std::string_view otherwise);
bool is_switched_on(const char* name);

// True on a terminal, unless NO_COLOR is set or TERM is dumb.
bool wants_colour(int descriptor);

// Writes to the file, or to standard output if the path is empty or "-". Throws Error if any of it is lost.
void write_output(const std::string& path, std::string_view content);

// One line on standard error, made printable. A failure to write it is ignored.
void print_message(std::string_view message);

}  // namespace stepleak::analyzer

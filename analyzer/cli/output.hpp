#pragma once

#include <span>
#include <string>
#include <string_view>

#include "render/screen.hpp"

namespace stepleak::analyzer {

// The value of an environment variable, empty if it is not set.
std::string_view variable(const char* name);
std::string variable_or(const char* name, std::string_view otherwise);
bool is_switched_on(const char* name);

// Colour on a terminal, unless NO_COLOR is set or TERM is dumb, and no more than its width.
Terminal terminal_at(int descriptor);

// The same for where write_output() writes.
Terminal terminal_for(const std::string& path);

// The format that was asked for. Without one, it is that of the file's suffix if the command has it, or text.
std::string_view format_for(std::string_view asked, std::string_view path,
                            std::span<const std::string_view> known);

// For the commands that have text and JSON. Throws Error for any other format.
bool wants_json(std::string_view asked, std::string_view path);

// Writes to the file, or to standard output if the path is empty or "-". Throws Error if any of it is lost,
// and for the name of a dump's file.
void write_output(const std::string& path, std::string_view content);

// One line on standard error, made printable. A failure to write it is ignored.
void print_message(std::string_view message);

}  // namespace stepleak::analyzer

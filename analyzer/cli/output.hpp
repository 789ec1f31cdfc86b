// The environment, the terminal, and where a command's output and messages go.
#pragma once

#include <fmt/ranges.h>

#include <span>
#include <string>
#include <string_view>

#include "base/spelling.hpp"
#include "cli/commands.hpp"
#include "output/formats.hpp"
#include "output/remarks.hpp"
#include "output/screen.hpp"

namespace stepleak::analyzer {

// The value of an environment variable, empty if it is not set.
std::string_view variable(const char* name);
std::string variable_or(const char* name, std::string_view otherwise);
bool is_switched_on(const char* name);

// Colour on a terminal, unless NO_COLOR is set or TERM is dumb, and no more than its width.
Terminal terminal_at(int descriptor);

// For text that goes where -o says. It refers to the arguments and the dump.
RenderOptions render_options(const Arguments& given, const Dump* dump = nullptr);

// The format that is asked for, or else the one for the path's suffix, or else text. Throws Error.
template <typename Kind>
const Kind& choose_format(std::string_view asked, std::string_view path) {
    std::vector<std::string_view> suffixes;
    for (const Kind* format : Kind::all()) {
        const auto fits = [&](std::string_view suffix) { return folded(path).ends_with(suffix); };
        if (asked.empty() && std::ranges::any_of(format->suffixes, fits)) return *format;
        if (!format->suffixes.empty()) suffixes.push_back(format->suffixes.front());
    }
    if (asked.empty() && std::ranges::count(Kind::names(), "text") == 0)
        throw Error(
            fmt::format("--format is required, unless -o ends in one of {}", fmt::join(suffixes, ", ")));
    return *Kind::all().at(choose("format", asked.empty() ? "text" : asked, Kind::names()));
}

// For the commands that have text and JSON. Throws Error for any other format.
bool wants_json(const Arguments& given);

// Writes to the file, or to standard output if the path is empty or "-". Throws Error if any of it is lost,
// and for the name of a dump's file.
void write_output(const std::string& path, std::string_view content);

// The same for a file that others read meanwhile: they see all of the old content or all of the new.
void replace_file(const std::string& path, std::string_view content);

// One line on standard error, made printable. A failure to write it is ignored.
void print_message(std::string_view message);

void print_messages(std::span<const Remark> remarks);

}  // namespace stepleak::analyzer

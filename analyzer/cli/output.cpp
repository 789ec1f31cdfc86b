#include "cli/output.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/spelling.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

Error unwritable(std::string_view what, int error) {
    return Error{fmt::format("cannot write {}: {}", what, error_in_words(error))};
}

bool is_standard_output(std::string_view path) { return path.empty() || path == "-"; }

}  // namespace

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

bool is_switched_on(const char* name) {
    const std::string value = folded(variable(name));
    return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::string variable_or(const char* name, std::string_view otherwise) {
    return std::string(variable(name).empty() ? otherwise : variable(name));
}

Terminal terminal_at(int descriptor) {
    constexpr std::size_t narrowest = 60;
    Terminal terminal;
    if (::isatty(descriptor) == 0) return terminal;
    terminal.colour = variable("NO_COLOR").empty() && variable("TERM") != "dumb";
    if (winsize size{}; ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        terminal.width = std::clamp<std::size_t>(size.ws_col, narrowest, Terminal::widest);
    return terminal;
}

RenderOptions render_options(const Arguments& given, const Dump* dump) {
    return {.terminal = is_standard_output(given.output) ? terminal_at(STDOUT_FILENO) : Terminal{},
            .everything = given.everything,
            .arguments = given.to_repeat,
            .dump = dump};
}

bool wants_json(const Arguments& given) {
    constexpr std::array<std::string_view, 2> names = {"text", "json"};
    if (given.format.empty()) return folded(given.output).ends_with(".json");
    return choose("format", given.format, names) == 1;
}

void write_output(const std::string& path, std::string_view content) {
    if (is_standard_output(path)) {
        if (!write_all(STDOUT_FILENO, content)) throw unwritable("to standard output", errno);
        return;
    }
    if (path.ends_with(format::file_suffix) || path.ends_with(".steppack"))
        throw Error(
            fmt::format("-o {} would overwrite a dump, or pass for one; choose another suffix", path));
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) throw unwritable(path, errno);
    const int error = write_all(descriptor, content) ? 0 : errno;
    if (::close(descriptor) != 0 || error != 0) throw unwritable(path, error != 0 ? error : errno);
}

void print_message(std::string_view message) {
    write_all(STDERR_FILENO, fmt::format("stepleak: {}\n", printable(message)));
}

void print_messages(std::span<const Remark> remarks) {
    std::ranges::for_each(remarks_in_words(remarks), print_message);
}

}  // namespace stepleak::analyzer

#include "cli/output.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <random>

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

void refuse_dump(std::string_view option, std::string_view path) {
    if (path.ends_with(format::file_suffix) || path.ends_with(".steppack"))
        throw Error(fmt::format("{} {} would overwrite a dump, or pass for one; choose another suffix",
                                option, path));
}

// Gives the error's number, or 0.
int write_file(const std::string& path, int flags, std::string_view content) {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    if (descriptor < 0) return errno;
    const int error = write_all(descriptor, content) ? 0 : errno;
    return ::close(descriptor) != 0 && error == 0 ? errno : error;
}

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
    refuse_dump("-o", path);
    if (const int error = write_file(path, O_TRUNC, content); error != 0) throw unwritable(path, error);
}

void replace_file(const std::string& path, std::string_view content) {
    namespace fs = std::filesystem;
    if (std::error_code ignored;
        is_standard_output(path) || fs::is_other(path, ignored) || fs::is_directory(path, ignored))
        return write_output(path, content);
    refuse_dump("--metrics", path);
    const std::string target = fs::weakly_canonical(path);
    const std::string draft = fmt::format("{}.{}.tmp", target, std::random_device{}());
    int error = write_file(draft, O_EXCL, content);
    if (error == 0 && ::rename(draft.c_str(), target.c_str()) != 0) error = errno;
    if (error == 0) return;
    ::unlink(draft.c_str());
    throw unwritable(path, error);
}

void print_message(std::string_view message) {
    write_all(STDERR_FILENO, fmt::format("stepleak: {}\n", printable(message)));
}

void print_messages(std::span<const Remark> remarks) {
    std::ranges::for_each(remarks_in_words(remarks), print_message);
}

}  // namespace stepleak::analyzer

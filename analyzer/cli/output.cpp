#include "cli/output.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "dump/descriptor.hpp"
#include "dump/error.hpp"
#include "policy/spelling.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

Error unwritable(std::string_view what, int error) {
    return Error{fmt::format("cannot write {}: {}", what, error_in_words(error))};
}

}  // namespace

std::string_view variable(const char* name) {
    const char* value =
        std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread changes the environment.
    return value == nullptr ? "" : value;
}

bool is_switched_on(const char* name) {
    const std::string value = folded(variable(name));
    return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::string variable_or(const char* name, std::string_view otherwise) {
    return std::string(variable(name).empty() ? otherwise : variable(name));
}

bool wants_colour(int descriptor) {
    return ::isatty(descriptor) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

void write_output(const std::string& path, std::string_view content) {
    if (path.empty() || path == "-") {
        if (!write_all(STDOUT_FILENO, content)) throw unwritable("to standard output", errno);
        return;
    }
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) throw unwritable(path, errno);
    const int error = write_all(descriptor, content) ? 0 : errno;
    if (::close(descriptor) != 0 || error != 0) throw unwritable(path, error != 0 ? error : errno);
}

void print_message(std::string_view message) {
    write_all(STDERR_FILENO, fmt::format("stepleak: {}\n", printable(message)));
}

}  // namespace stepleak::analyzer

#include "dump/user_source.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/fixed_text.hpp"
#include "base/system.hpp"

namespace stepleak::shim {
namespace {

// A larger file is generated data, and would take long to read.
constexpr long largest_source = 2 << 20;

}  // namespace

// A relative name may lead to another file by now. Libraries, which have most of the files, are left alone.
bool is_users_source(std::string_view path) {
    constexpr std::array<std::string_view, 4> libraries = {"/site-packages/", "/dist-packages/",
                                                           "/lib/python3.", "/lib64/python3."};
    return path.starts_with('/') && path.ends_with(".py") &&
           std::ranges::none_of(libraries,
                                [path](std::string_view folder) { return contains(path, folder); });
}

// Only a regular file is opened, since reading a pipe would take the job's input.
std::string_view read_users_source(const char* path, Vector<char>& buffer) {
    struct stat status{};
    if (!is_users_source(path) || system_call(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size > largest_source || !buffer.resize(status.st_size))
        return {};
    return read_file(path, buffer);
}

}  // namespace stepleak::shim

#include "dump/fingerprints.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"

namespace stepleak::shim {
namespace {

// A larger file is generated data, and would take long to read.
constexpr long largest_source = 2 << 20;
constexpr std::size_t most_lines = 1 << 20;

struct Lines {
    std::uint32_t first;  // A position in `hashes`.
    std::uint32_t count;
};

constinit Map<Lines> files;
constinit Vector<std::uint32_t> hashes;

// A relative name may lead to another file by now. Findings are blamed on the user's lines, so libraries,
// which have most of the frames, are not worth reading.
bool is_users_source(std::string_view path) {
    constexpr std::array<std::string_view, 4> libraries = {"/site-packages/", "/dist-packages/",
                                                           "/lib/python3.", "/lib64/python3."};
    const auto lies_in = [path](std::string_view folder) {
        return path.find(folder) != std::string_view::npos;
    };
    return path.starts_with('/') && path.ends_with(".py") &&
           std::none_of(libraries.begin(), libraries.end(), lies_in);
}

// Only a regular file is opened, since reading a pipe would take the job's input.
void hash_lines(const char* path) {
    struct stat status{};
    if (system_call(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > largest_source)
        return;
    const long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return;
    static constinit std::array<char, 16 << 10> buffer{};
    NameHasher hasher;
    bool has_room = true;
    for (long offset = 0, size = 1; size > 0 && has_room && offset < status.st_size; offset += size) {
        size = system_call(SYS_pread64, file, buffer.data(), buffer.size(), offset);
        for (long i = 0; i < size && has_room; ++i) {
            hasher.add(buffer[i]);
            if (buffer[i] == '\n' || offset + i + 1 == status.st_size)
                has_room = hashes.size() < most_lines && hashes.push_back(hasher.end_line());
        }
    }
    system_call(SYS_close, file);
}

}  // namespace

std::uint32_t fingerprint_of(const Locked& locked, StringId file, std::uint32_t line) {
    const std::uint64_t key = mix(0, static_cast<std::uint64_t>(file)) | 1;
    if (files.find(key) == nullptr) {
        const auto first = static_cast<std::uint32_t>(hashes.size());
        static constinit PathText path;
        path.clear() << string_of(locked, file);
        if (is_users_source(path.view())) hash_lines(path.c_str());
        if (!files.set(key, {first, static_cast<std::uint32_t>(hashes.size()) - first})) return 0;
    }
    const Lines lines = *files.find(key);
    return line >= 1 && line <= lines.count ? hashes[lines.first + line - 1] : 0;
}

void reset_fingerprints() {
    files.release();
    hashes.release();
}

}  // namespace stepleak::shim

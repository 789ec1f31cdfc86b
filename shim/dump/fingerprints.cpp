#include "dump/fingerprints.hpp"

#include "base/containers.hpp"
#include "base/fixed_text.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t most_lines = 1 << 20;

struct Lines {
    std::uint32_t first;  // A position in `hashes`.
    std::uint32_t count;
};

constinit Map<Lines> files;
constinit Vector<std::uint32_t> hashes;

void hash_lines(const char* path) {
    Scoped<Vector<char>> buffer;
    for (std::string_view text = read_users_source(path, buffer); !text.empty();) {
        NameHasher hasher;
        for (const char letter : take_until(text, "\n")) hasher.add(letter);
        if (hashes.size() == most_lines || !hashes.push_back(hasher.end_line())) return;
    }
}

}  // namespace

std::uint32_t fingerprint_of(const Locked& locked, StringId file, std::uint32_t line) {
    const std::uint64_t key = mix(0, static_cast<std::uint64_t>(file)) | 1;
    if (files.find(key) == nullptr) {
        const auto first = static_cast<std::uint32_t>(hashes.size());
        static constinit PathText path;
        path.clear() << string_of(locked, file);
        hash_lines(path.c_str());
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

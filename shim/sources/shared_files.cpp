// Counts the files that the job creates in /dev/shm, at the site that opened them, for as long as they have a
// name there, and those of memfd_create for as long as their descriptor is open. What the job has mapped of
// one is counted as that mapping.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/budget.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr const char* shared_folder = "/dev/shm";
constexpr Pool pool(built_in_pool("shared_file"), format::ResourceKind::shared_memory);
constexpr Pacing fresh_pacing({50 * millisecond, 400});
constexpr std::int64_t bytes_per_block = 512;

// After each so many files, half as many are followed, as when a data set is unpacked there.
constexpr std::size_t files_per_halving = 512;

using Path = Text<400>;

struct File {
    SiteId site{};
    std::int64_t weight = 1;  // The files that it stands for.
    std::int64_t charged = 0;
    Address mapped_at = 0;
    Path path;
};

constinit Map<File> files;  // By key_of.
constinit Pacing pacing = fresh_pacing;
constinit dev_t shared_device = 0;  // 0 if there is no such file system.
constinit dev_t memfd_device = 0;   // 0 until the job has made such a file.
constinit bool has_used_folder = false;

bool is_shared_file(int descriptor, struct stat& status) {
    return system_call(SYS_fstat, descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_dev != 0 && (status.st_dev == shared_device || status.st_dev == memfd_device);
}

// The two file systems count their inodes apart.
std::uint64_t key_of(const struct stat& status) {
    return 2 * status.st_ino + (status.st_dev == shared_device ? 1 : 0);
}

bool is_at(const Path& path, std::uint64_t key, struct stat& status) {
    return system_call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, 0) == 0 && key_of(status) == key;
}

// A file is often written under one name and then moved, alone or with its folder.
void find_new_names() {
    Scoped<Vector<Path>> folders;
    Path folder;
    if (!folders.push_back(folder << shared_folder)) return;
    while (!folders.empty()) {
        folder = folders[folders.size() - 1];
        folders.truncate(folders.size() - 1);
        for_each_entry(folder.c_str(), [&](const FolderEntry& entry) {
            File* file = files.find(2 * entry.inode + 1);
            if (file == nullptr && !entry.is_folder) return;
            Path path = folder;
            path << "/" << entry.name;
            if (!entry.is_folder) file->path = path;
            // A path that was cut off could name its own folder.
            if (entry.is_folder && path.view().size() == folder.view().size() + 1 + entry.name.size())
                static_cast<void>(folders.push_back(path));
        });
    }
}

void forget(const Locked& locked, std::uint64_t key) {
    if (File file; files.take(key, file)) charge(locked, file.site, -file.charged, -file.weight);
}

void settle_files(const Locked& locked) {
    Scoped<Vector<std::uint64_t>> gone;
    bool has_searched = false;
    files.for_each([&](std::uint64_t key, File& file) {
        struct stat status{};
        // A segment loses its name as soon as it is mapped, and is not worth a search.
        if (!is_at(file.path, key, status) && file.mapped_at == 0 && !std::exchange(has_searched, true))
            find_new_names();
        if (key_of(status) != key && !is_at(file.path, key, status)) {
            if (!gone.push_back(key)) stop_for_lack_of_memory();
            return;
        }
        const Mapping* mapping = find_mapping(locked, file.mapped_at);
        const bool is_mapped = mapping != nullptr && mapping->start == file.mapped_at;
        if (!is_mapped) file.mapped_at = 0;
        const auto mapped = static_cast<std::int64_t>(is_mapped ? mapping->end - mapping->start : 0);
        const std::int64_t bytes =
            file.weight * std::max<std::int64_t>(status.st_blocks * bytes_per_block - mapped, 0);
        const std::int64_t before = std::exchange(file.charged, bytes);
        if (bytes != before) charge(locked, file.site, bytes - before, 0);
    });
    for (const std::uint64_t key : gone) forget(locked, key);
}

void read_file_system() {
    struct statfs system{};
    if (system_call(SYS_statfs, shared_folder, &system) != 0) return;
    set_gauge(format::Gauge::shared_memory_used_bytes,
              static_cast<std::int64_t>(system.f_blocks - system.f_bfree) * system.f_bsize);
    set_gauge(format::Gauge::shared_memory_total_bytes,
              static_cast<std::int64_t>(system.f_blocks) * system.f_bsize);
}

void settle(const Locked& locked, Boundary boundary) {
    if (!has_used_folder) return;
    pacing.run_if_due(boundary == Boundary::step, [&locked] {
        settle_files(locked);
        read_file_system();
    });
}

void start() {
    files.release();
    pacing = fresh_pacing;
    has_used_folder = false;
    struct stat shared{};
    struct stat root{};
    const bool is_mounted = system_call(SYS_newfstatat, AT_FDCWD, shared_folder, &shared, 0) == 0 &&
                            system_call(SYS_newfstatat, AT_FDCWD, "/", &root, 0) == 0 &&
                            shared.st_dev != root.st_dev;
    shared_device = is_mounted ? shared.st_dev : 0;
}

}  // namespace

void note_memory_file(int descriptor) {
    if (struct stat status{}; system_call(SYS_fstat, descriptor, &status) == 0) memfd_device = status.st_dev;
}

bool is_new_shared_file(int descriptor) {
    struct stat status{};
    // One that has content already is another's, such as a data set that was put there.
    return is_shared_file(descriptor, status) && status.st_size == 0 &&
           (system_call(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

void note_opened_file(const Locked& locked, SiteId site, int descriptor) {
    struct stat status{};
    if (!is_shared_file(descriptor, status)) return;
    has_used_folder = true;
    const std::uint64_t key = key_of(status);
    const std::int64_t weight = std::int64_t{1}
                                << std::min<std::size_t>(files.size() / files_per_halving, 20);
    if ((mix(0, key) >> 40) % weight != 0 || files.find(key) != nullptr) return;
    static constinit std::array<char, sizeof(Path)> target{};
    static constinit File file;
    Text<40> link;
    link << "/proc/self/fd/" << descriptor;
    file = {.site = sites(locked).site_of(sites(locked)[site].stack, pool), .weight = weight, .path = {}};
    file.path << (status.st_dev == shared_device ? read_link(link.c_str(), target) : link.view());
    if (!files.set(key, file)) return stop_for_lack_of_memory();
    charge(locked, file.site, 0, weight);
}

void note_mapped_file(const Locked& /*locked*/, int descriptor, Address start) {
    struct stat status{};
    if (!is_shared_file(descriptor, status)) return;
    has_used_folder = true;
    if (File* file = files.find(key_of(status))) file->mapped_at = start;
}

constinit const Source shared_file_source{.start = start, .settle = settle};

}  // namespace stepleak::shim

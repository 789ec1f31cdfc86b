// Counts the files that the job creates in /dev/shm, at the site that opened them, for as long as they have a
// name there. What the job has mapped of one is counted as that mapping.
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

using Path = Text<400>;

struct File {
    SiteId site{};
    std::int64_t charged = 0;
    Address mapped_at = 0;
    Path path;
};

constinit Map<File> files;  // By inode.
constinit Pacing pacing = fresh_pacing;
constinit dev_t shared_device = 0;  // 0 if there is no such file system.
constinit bool has_used_folder = false;

bool is_shared_file(int descriptor, struct stat& status) {
    return shared_device != 0 && system_call(SYS_fstat, descriptor, &status) == 0 &&
           status.st_dev == shared_device && S_ISREG(status.st_mode);
}

bool is_at(const Path& path, std::uint64_t inode, struct stat& status) {
    return system_call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_ino == inode;
}

// A file is often written under one name and then given another beside it. Each entry is looked at, so one
// search serves all the files of a folder.
void find_new_names(const Path& old_path, Path& searched) {
    Path folder;
    folder << first_letters(old_path.view(), old_path.view().rfind('/') + 1);
    if (folder.view() == searched.view()) return;
    searched = folder;
    for_each_entry(folder.c_str(), [&folder](std::string_view name, std::uint64_t inode) {
        if (File* file = files.find(inode)) file->path.clear() << folder.view() << name;
    });
}

void forget(const Locked& locked, std::uint64_t inode) {
    if (File file; files.take(inode, file)) charge(locked, file.site, -file.charged, -1);
}

void settle_files(const Locked& locked) {
    Scoped<Vector<std::uint64_t>> gone;
    Path searched;
    files.for_each([&](std::uint64_t inode, File& file) {
        struct stat status{};
        if (!is_at(file.path, inode, status)) find_new_names(file.path, searched);
        if (status.st_ino != inode && !is_at(file.path, inode, status)) {
            if (!gone.push_back(inode)) stop_for_lack_of_memory();
            return;
        }
        const Mapping* mapping = find_mapping(locked, file.mapped_at);
        const bool is_mapped = mapping != nullptr && mapping->start == file.mapped_at;
        if (!is_mapped) file.mapped_at = 0;
        const auto mapped = static_cast<std::int64_t>(is_mapped ? mapping->end - mapping->start : 0);
        const std::int64_t bytes = std::max<std::int64_t>(status.st_blocks * bytes_per_block - mapped, 0);
        const std::int64_t before = std::exchange(file.charged, bytes);
        if (bytes != before) charge(locked, file.site, bytes - before, 0);
    });
    for (const std::uint64_t inode : gone) forget(locked, inode);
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

void note_opened_file(const Locked& locked, SiteId site, int descriptor) {
    struct stat status{};
    // One that has content already is another's, such as a data set that was put there.
    if (!is_shared_file(descriptor, status) || status.st_size != 0 || status.st_ino == 0 ||
        (system_call(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return;
    has_used_folder = true;
    if (files.find(status.st_ino) != nullptr) return;
    static constinit std::array<char, sizeof(Path)> target{};
    static constinit File file;
    Text<40> link;
    file = {.site = sites(locked).site_of(sites(locked)[site].stack, pool), .path = {}};
    file.path << read_link((link << "/proc/self/fd/" << descriptor).c_str(), target);
    if (!files.set(status.st_ino, file)) return stop_for_lack_of_memory();
    charge(locked, file.site, 0, 1);
}

void note_mapped_file(const Locked& /*locked*/, int descriptor, Address start) {
    struct stat status{};
    if (!is_shared_file(descriptor, status)) return;
    has_used_folder = true;
    if (File* file = files.find(status.st_ino)) file->mapped_at = start;
}

constinit const Source shared_file_source{.start = start, .settle = settle};

}  // namespace stepleak::shim

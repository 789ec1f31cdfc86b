// The job's user may own the stand-in and all around it, and we may be root. So everything there is reached
// through open folders, and no link is followed.
#include "attach/workplace.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/text.hpp"
#include "stepleak/attach.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

// Beside the shim.
constexpr const char* unwinder = "libstepleak-unwind.so";
constexpr const char* unwinders_folder = "unwind";

Descriptor open_at(const Descriptor& folder, const std::string& name, int flags) {
    return Descriptor(::openat(folder.number(), name.c_str(),
                               flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600));
}

Descriptor open_folder(const fs::path& path) {
    return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

std::vector<std::string> names_in(const Descriptor& folder) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder.number()), error), end;
         entry != end; entry.increment(error))
        names.push_back(entry->path().filename());
    return names;
}

bool copy_range(const Descriptor& from, const Descriptor& to, off_t start, off_t end) {
    while (start < end && ::sendfile(to.number(), from.number(), &start, end - start) > 0) {
    }
    return start == end;
}

bool is_seen_by(int pid, const fs::path& path) {
    std::error_code ignored;
    return fs::equivalent(path, proc_path(pid, "root") + path.string(), ignored);
}

}  // namespace

std::string Workplace::key_of(int pid) {
    std::error_code ignored;
    struct stat root{};
    ::stat(proc_path(pid, "root").c_str(), &root);
    return fmt::format("{} {} {} {}", fs::read_symlink(proc_path(pid, "ns/mnt"), ignored).string(),
                       root.st_dev, root.st_ino, owner_of(pid).user);
}

Workplace::Workplace(int pid, fs::path dump, const fs::path& installed_shim, const std::string& run)
    : dump_(std::move(dump)), owner_(owner_of(pid)), shim_(installed_shim), folder_(dump_) {
    static int count = 0;
    lease_name_ = fmt::format("{}{}", attach::lease_prefix, run);
    stand_in_name_ = fmt::format("stepleak-{}-{}", run, ++count);
    place_ = open_folder(dump_);
    const bool is_direct = owner_.user == ::geteuid() && is_seen_by(pid, dump_) &&
                           is_seen_by(pid, installed_shim) &&
                           folder_.size() < sizeof attach::Request::directory;
    if (!is_direct || !take_lease(place_)) make_stand_in(pid, installed_shim);
    std::error_code ignored;
    last_request_ = fs::last_write_time(dump_ / format::request_file, ignored);
}

Workplace::~Workplace() {
    end_lease();
    remove_stand_in();
}

Descriptor Workplace::create(const Descriptor& folder, const std::string& name) const {
    Descriptor file = open_at(folder, name, O_RDWR | O_CREAT | O_EXCL);
    return owner_.user == ::geteuid() || ::fchown(file.number(), owner_.user, owner_.group) == 0
               ? std::move(file)
               : Descriptor();
}

// Some file systems of clusters have no locks.
bool Workplace::take_lease(const Descriptor& folder) {
    lease_ = create(folder, lease_name_);
    if (lease_ && ::flock(lease_.number(), LOCK_EX | LOCK_NB) != 0) end_lease();
    return static_cast<bool>(lease_);
}

void Workplace::end_lease() {
    if (std::exchange(lease_, Descriptor())) ::unlinkat(place_.number(), lease_name_.c_str(), 0);
}

bool Workplace::copy_shim(const fs::path& installed_shim) {
    const auto copy = [&](const fs::path& from, const Descriptor& folder) {
        std::error_code ignored;
        return copy_range(Descriptor(::open(from.c_str(), O_RDONLY | O_CLOEXEC)),
                          create(folder, from.filename()), 0,
                          static_cast<off_t>(fs::file_size(from, ignored)));
    };
    ::mkdirat(place_.number(), unwinders_folder, 0700);
    inner_ = open_at(place_, unwinders_folder, O_RDONLY | O_DIRECTORY);
    bool is_whole = copy(installed_shim, place_) && copy(installed_shim.parent_path() / unwinder, place_);
    std::error_code ignored;
    for (const fs::directory_entry& entry :
         fs::directory_iterator(installed_shim.parent_path() / unwinders_folder, ignored))
        is_whole = is_whole && (!entry.is_regular_file() || copy(entry.path(), inner_));
    return is_whole;
}

void Workplace::make_stand_in(int pid, const fs::path& installed_shim) {
    const auto hand_over = [&](const Descriptor& folder) {
        return owner_.user == ::geteuid() || ::fchown(folder.number(), owner_.user, owner_.group) == 0;
    };
    for (const fs::path place : {starting_variable(pid, "TMPDIR"), std::string("/tmp"),
                                 std::string("/var/tmp"), std::string("/dev/shm"), std::string("/")}) {
        if (!place.is_absolute() || std::ranges::count(place, "..") > 0) continue;
        above_ = open_folder(proc_path(pid, "root"));
        for (const fs::path& part : place.relative_path()) {
            if (!part.empty()) above_ = open_at(above_, part, O_RDONLY | O_DIRECTORY);
        }
        struct statvfs mount{};
        if (::fstatvfs(above_.number(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0 ||
            ::mkdirat(above_.number(), stand_in_name_.c_str(), 0700) != 0)
            continue;
        place_ = open_at(above_, stand_in_name_, O_RDONLY | O_DIRECTORY);
        struct stat status{};
        if (::fstat(place_.number(), &status) != 0 || status.st_uid != ::geteuid() ||
            !names_in(place_).empty())
            continue;
        folder_ = place / stand_in_name_;
        shim_ = place / stand_in_name_ / installed_shim.filename();
        if (copy_shim(installed_shim) && take_lease(place_) && hand_over(inner_) && hand_over(place_)) return;
        remove_stand_in();
    }
    throw Obstacle(
        "it cannot reach stepleak's library or the dump, and has no folder of its own that takes a copy; "
        "give it a "
        "/tmp that is writable and not mounted noexec");
}

void Workplace::remove_stand_in() {
    if (!above_) return;
    for (const Descriptor* folder : {&inner_, &place_}) {
        for (const std::string& name : names_in(*folder)) ::unlinkat(folder->number(), name.c_str(), 0);
    }
    ::unlinkat(place_.number(), unwinders_folder, AT_REMOVEDIR);
    ::unlinkat(above_.number(), stand_in_name_.c_str(), AT_REMOVEDIR);
    above_ = Descriptor();
}

// A file grows at its end, until the shim thins it out and puts a new one in its place.
void Workplace::copy_to_dump(const std::string& name) {
    const Descriptor from = open_at(place_, name, O_RDONLY);
    struct stat status{};
    if (::fstat(from.number(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != owner_.user)
        return;
    Copy& copy = copies_[name];
    const bool is_new = copy.inode != status.st_ino || copy.size > status.st_size;
    if (!is_new && copy.size == status.st_size) return;
    const std::string path = dump_ / name;
    const std::string written = is_new ? path + ".new" : path;
    const Descriptor to(
        ::open(written.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (is_new ? O_CREAT | O_TRUNC : 0), 0600));
    if (::lseek(to.number(), 0, SEEK_END) < 0 ||
        !copy_range(from, to, is_new ? 0 : copy.size, status.st_size) ||
        ::rename(written.c_str(), path.c_str()) != 0)
        throw Error(fmt::format("cannot write to {}: {}; choose another folder with -o", dump_.string(),
                                error_in_words()));
    copy = {status.st_ino, status.st_size};
}

void Workplace::exchange_files() {
    if (!above_) return;
    for (const std::string& name : names_in(place_)) {
        if (name.ends_with(format::file_suffix)) copy_to_dump(name);
    }
    std::error_code ignored;
    const auto request = fs::last_write_time(dump_ / format::request_file, ignored);
    if (std::exchange(last_request_, request) == request) return;
    const std::string name(format::request_file);
    ::unlinkat(place_.number(), name.c_str(), 0);
    static_cast<void>(create(place_, name));
}

}  // namespace stepleak::analyzer

#include "dump/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/system.hpp"

namespace stepleak::shim {
namespace {

rlim_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    system_call(SYS_getrlimit, resource, &limit);
    return limit.rlim_cur;
}

// A still higher number would make the kernel grow the process's table.
long move_out_of_the_way(long descriptor) {
    const rlim_t limit = std::min<rlim_t>(soft_limit(RLIMIT_NOFILE), 1024);
    const long moved = system_call(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, limit - limit / 32 - 1);
    if (moved < 0) return descriptor;
    system_call(SYS_close, descriptor);
    return moved;
}

}  // namespace

int PrivateFile::create(std::string_view path) {
    path_.clear() << path;
    size_ = 0;
    inode_ = 0;
    return open(O_CREAT | O_EXCL);
}

int PrivateFile::open(int flags) {
    const long opened = system_call(SYS_openat, AT_FDCWD, path_.c_str(),
                                    flags | O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY, 0600);
    if (opened < 0) return static_cast<int>(-opened);
    struct stat status{};
    system_call(SYS_fstat, opened, &status);
    if (exists() && (status.st_dev != device_ || status.st_ino != inode_)) {
        system_call(SYS_close, opened);
        return ENOENT;
    }
    device_ = status.st_dev;
    inode_ = status.st_ino;
    descriptor_ = move_out_of_the_way(opened);
    return 0;
}

bool PrivateFile::holds_own_descriptor(bool& is_deleted) const {
    struct stat status{};
    if (!exists() || system_call(SYS_fstat, descriptor_, &status) != 0) return false;
    is_deleted = status.st_nlink == 0;
    return status.st_dev == device_ && status.st_ino == inode_;
}

int PrivateFile::verify_descriptor() {
    bool is_deleted = false;
    if (!holds_own_descriptor(is_deleted)) return open(0);
    return is_deleted ? ENOENT : 0;
}

int PrivateFile::append(std::span<const std::uint8_t> bytes) {
    if (const int error = verify_descriptor()) return error;
    if (size_ + bytes.size() > soft_limit(RLIMIT_FSIZE)) return EFBIG;  // The write would raise SIGXFSZ.
    while (!bytes.empty()) {
        const long written = system_call(SYS_write, descriptor_, bytes.data(), bytes.size());
        if (written == -EINTR) continue;
        if (written <= 0) return written < 0 ? static_cast<int>(-written) : ENOSPC;
        size_ += written;
        bytes = bytes.subspan(written);
    }
    return 0;
}

int PrivateFile::read_at(std::size_t offset, std::span<std::uint8_t> bytes) {
    if (const int error = verify_descriptor()) return error;
    while (!bytes.empty()) {
        const long count = system_call(SYS_pread64, descriptor_, bytes.data(), bytes.size(), offset);
        if (count == -EINTR) continue;
        if (count <= 0) return count < 0 ? static_cast<int>(-count) : EIO;
        offset += count;
        bytes = bytes.subspan(count);
    }
    return 0;
}

void PrivateFile::mark_as_cut_short() {
    if (size_ == 0 || verify_descriptor() != 0) return;
    // At the file-size limit the last record pays for it.
    size_ = size_ < soft_limit(RLIMIT_FSIZE) ? size_ + 1 : size_ - 1;
    system_call(SYS_ftruncate, descriptor_, size_);
}

int PrivateFile::replace(PrivateFile& other) {
    system_call(SYS_fdatasync, descriptor_);
    const long result = system_call(SYS_renameat, AT_FDCWD, path_.c_str(), AT_FDCWD, other.path_.c_str());
    if (result < 0) return static_cast<int>(-result);
    other.close();
    path_ = other.path_;
    other = *this;
    inode_ = 0;
    return 0;
}

void PrivateFile::remove() {
    if (exists()) system_call(SYS_unlinkat, AT_FDCWD, path_.c_str(), 0);
    close();
}

void PrivateFile::close() {
    bool is_deleted = false;
    if (holds_own_descriptor(is_deleted)) system_call(SYS_close, descriptor_);
    inode_ = 0;
}

void make_directories(std::string_view path) {
    static constinit PathText prefix;
    prefix.clear();
    while (!path.empty()) {
        prefix << take_until(path, "/") << '/';
        system_call(SYS_mkdirat, AT_FDCWD, prefix.c_str(), 0700);
    }
}

}  // namespace stepleak::shim

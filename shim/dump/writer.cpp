// Frames records and gets them into the file, which the job may close, fill up or delete at any time.
#include "dump/writer.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/options.hpp"
#include "stepleak/checksum.hpp"

namespace stepleak::shim {
namespace {

rlim_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    system_call(SYS_getrlimit, resource, &limit);
    return limit.rlim_cur;
}

long move_out_of_the_way(long descriptor) {
    const long moved = system_call(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC,
                                   first_private_descriptor(soft_limit(RLIMIT_NOFILE)));
    if (moved < 0) return descriptor;
    system_call(SYS_close, descriptor);
    return moved;
}

using format::Record;

constexpr std::size_t most_queued_bytes = std::size_t{1} << 20;

constinit PrivateFile file;
constinit ProcessStart process_start{};
constinit long own_process = 0;
constinit Vector<std::uint8_t> queued;
constinit std::size_t size_to_thin_at = 0;
constinit bool file_is_broken = false;

// The property and problem records that hold for a forked child too, and for a later recording of this
// process. They are only ever appended, so they are whole at any fork.
constinit std::array<std::uint8_t, std::size_t{32} << 10> inherited_records{};
constinit std::atomic<std::size_t> inherited_size{0};

std::string_view explain(int error) {
    switch (error) {
        case ENOSPC:
            return "the disk is full; free some space or choose another folder with -o";
        case EDQUOT:
            return "the disk quota is used up; free some space or choose another folder with -o";
        case EFBIG:
            return "the file-size limit is reached; raise it (ulimit -f) or lower --max-size";
        case ENOENT:
            return "the folder or the file is gone; keep it until the job has ended";
        case EROFS:
            return "the file system is read-only; choose another folder with -o";
        case EACCES:
        case EPERM:
            return "permission is denied; choose another folder with -o";
        case ENOTDIR:
            return "part of the path is not a folder; choose another with -o";
        case EMFILE:
        case ENFILE:
            return "no file descriptor is free; raise the limit (ulimit -n)";
        default:
            return "the file system reports an error; choose another folder with -o";
    }
}

void fail(int error) {
    file_is_broken = error != EFBIG;  // Otherwise there may still be room to say why.
    Text<500> message;
    stop_tracking((message << "cannot write to " << options.directory << ": " << explain(error)).view());
}

// Creates the folder and its parents, private to their owner, as far as they are missing.
void make_directories(std::string_view path) {
    static constinit PathText prefix;
    prefix.clear();
    while (!path.empty()) {
        prefix << take_until(path, "/") << '/';
        system_call(SYS_mkdirat, AT_FDCWD, prefix.c_str(), 0700);
    }
}

int create_file(const Locked& locked) {
    Scoped<Payload> process;
    describe_process(locked, process_start, process);
    Scoped<Vector<std::uint8_t>> start;
    std::array<std::uint8_t, format::file_header_size> header{};
    std::memcpy(header.data(), format::magic.data(), format::magic.size());
    std::memcpy(header.data() + format::magic.size(), &format::version, sizeof format::version);
    if (!start.append(header) || !append_framed(start, Record::process, process.bytes())) return ENOMEM;

    int error = file.create(new_file_path(locked));
    if (error == ENOENT && !is_attached) {
        make_directories(options.directory);
        error = file.create(new_file_path(locked));
    }
    return error != 0 ? error : file.append({start.data(), start.size()});
}

// Its device, inode and links, or zeros. Where fstat has an NFS client write the file back first, this does
// not.
struct stat identity_of(long descriptor) {
    struct stat status{};
    if (struct statx fields{}; system_call(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                                           STATX_INO | STATX_NLINK, &fields) == 0) {
        status.st_dev = makedev(fields.stx_dev_major, fields.stx_dev_minor);
        status.st_ino = fields.stx_ino;
        status.st_nlink = fields.stx_nlink;
    } else {
        system_call(SYS_fstat, descriptor, &status);  // Old kernels and container profiles lack it.
    }
    return status;
}

void frame_in_place(std::span<std::uint8_t> record, Record type) {
    const auto length = static_cast<std::uint32_t>(record.size() - format::record_header_size);
    record[0] = format::record_sync;
    record[1] = static_cast<std::uint8_t>(type);
    std::memcpy(&record[2], &length, sizeof length);
    const std::uint32_t checksum = format::record_checksum(record);
    std::memcpy(&record[6], &checksum, sizeof checksum);
}

// Runs when memory or the lock may not be had, so it uses neither.
void write_reason_for_stopping(std::string_view reason) {
    if (!file.exists() || !owns_tables()) return;
    std::array<std::uint8_t, 600> record{};
    const std::size_t size = std::min(reason.size(), record.size() - format::record_header_size - 3);
    std::uint8_t* payload = record.data() + format::record_header_size;
    payload[0] = static_cast<std::uint8_t>(format::Severity::stopped);
    payload[1] = static_cast<std::uint8_t>(size | 0x80);
    payload[2] = static_cast<std::uint8_t>(size >> 7);
    std::memcpy(payload + 3, reason.data(), size);
    const std::span whole(record.data(), format::record_header_size + 3 + size);
    frame_in_place(whole, Record::problem);
    // A worker's file with no end record is normal, so the failure must show in some other way.
    if (file_is_broken || file.append(whole) != 0) file.mark_as_cut_short();
}

void write_inherited(const Locked& locked, Record type, const Payload& payload) {
    const std::size_t used = inherited_size;
    const std::size_t size = format::record_header_size + payload.size();
    if (used + size <= inherited_records.size() && payload.is_whole()) {
        std::memcpy(&inherited_records[used + format::record_header_size], payload.bytes().data(),
                    payload.size());
        frame_in_place({&inherited_records[used], size}, type);
        inherited_size = used + size;
    }
    write_record(locked, type, payload);
}

void thin_if_too_large(const Locked& locked) {
    if (file.size() < size_to_thin_at) return;
    run_on_side_stack(locked, [] { thin_file(file); });
    // What cannot be thinned, such as definitions, must not cause a rewrite at every step.
    size_to_thin_at = std::max(options.max_dump_size, file.size() + file.size() / 4);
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
    const struct stat status = identity_of(opened);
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
    if (!exists()) return false;
    const struct stat status = identity_of(descriptor_);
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
    // At the file-size limit it cannot grow, so the last record is cut instead.
    const bool can_grow = size_ < soft_limit(RLIMIT_FSIZE);
    if ((size_ == 0 && !can_grow) || verify_descriptor() != 0) return;
    size_ = can_grow ? size_ + 1 : size_ - 1;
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

bool append_framed(Vector<std::uint8_t>& bytes, Record type, std::span<const std::uint8_t> payload) {
    const std::size_t start = bytes.size();
    if (!bytes.reserve(start + format::record_header_size + payload.size())) return false;
    if (!bytes.resize(start + format::record_header_size) || !bytes.append(payload)) return false;
    frame_in_place({bytes.data() + start, bytes.size() - start}, type);
    return true;
}

void start_dump(const Locked& locked, format::Origin origin, bool is_just_forked) {
    process_start = {origin, is_just_forked ? own_process : system_call(SYS_getppid), monotonic_time()};
    own_process = system_call(SYS_getpid);
    size_to_thin_at = options.max_dump_size;
    file.close();
    queued.release();
    reset_records();
    record_reason_for_stopping = write_reason_for_stopping;
    if (inherited_size == 0 && !is_just_forked) {
        write_launcher_properties(locked);
    } else if (!queued.append({inherited_records.data(), inherited_size})) {
        stop_for_lack_of_memory();
    }
}

void close_dump(const Locked& /*locked*/) { file.close(); }

Nanoseconds dump_start() { return process_start.monotonic; }

Nanoseconds dump_time() { return monotonic_time() - process_start.monotonic; }

void queue_record(const Locked& locked, Record type, const Payload& payload) {
    if (!payload.is_whole() || !append_framed(queued, type, payload.bytes())) stop_for_lack_of_memory();
    if (queued.size() > most_queued_bytes) flush_dump(locked);
}

void write_property(const Locked& locked, std::string_view key, std::string_view value) {
    Scoped<Payload> payload;
    payload.text(key).text(value);
    (key == "role" ? write_record : write_inherited)(locked, Record::property, payload);
}

void write_problem(const Locked& locked, format::Severity severity, std::string_view cause_and_remedy) {
    Scoped<Payload> payload;
    write_inherited(locked, Record::problem, payload.number(severity).text(cause_and_remedy));
}

void report_if_folder_is_closed(const Locked& locked) {
    static constinit PathText path;
    static constinit PrivateFile probe;
    const int error = probe.create((path.clear() << new_file_path(locked) << ".new").view());
    probe.remove();
    if (error != EACCES && error != EPERM && error != EROFS && error != EDQUOT && error != ENOSPC) return;
    Text<300> message;
    message << "the dump's folder took no new files, so its children may be missing: " << explain(error);
    write_problem(locked, format::Severity::blind, message.view());
}

void flush_dump(const Locked& locked) {
    if (!queued.empty() && tracking && owns_tables()) {
        int error = file.exists() ? 0 : create_file(locked);
        if (error == 0) error = file.append({queued.data(), queued.size()});
        if (error != 0) fail(error);
        if (error == 0) thin_if_too_large(locked);
    }
    if (queued.size() > 2 * most_queued_bytes) queued.release();
    queued.clear();
}

void report_problem(format::Severity severity, std::string_view cause_and_remedy) {
    const Inside inside;
    if (const Locked locked; locked) {
        write_problem(locked, severity, cause_and_remedy);
        flush_dump(locked);
    }
}

}  // namespace stepleak::shim

#include "dump/children.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/options.hpp"
#include "dump/writer.hpp"

namespace stepleak::shim {
namespace {

// Thinning moves a file to the next free number, and the job may have taken the first.
constexpr int numbers_to_try = 4;

bool is_dump_folder(std::string_view path) {
    static constinit PathText folder;
    struct stat theirs{};
    struct stat ours{};
    return system_call(SYS_newfstatat, AT_FDCWD, (folder.clear() << path).c_str(), &theirs, 0) == 0 &&
           system_call(SYS_newfstatat, AT_FDCWD, options.directory, &ours, 0) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

// A new child still has its parent's file open, so the name must have the child's own pid.
bool is_file_of(int pid, std::string_view path) {
    const std::string_view name = last_piece(path, "/");
    std::string_view owner = last_piece(first_letters(name, name.rfind('-')), "-");
    return name.ends_with(format::file_suffix) && take_number(owner) == pid &&
           is_dump_folder(first_letters(path, path.size() - name.size()));
}

bool is_empty(const char* path) {
    struct statx fields{};
    return system_call(SYS_statx, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_SIZE, &fields) == 0 &&
           fields.stx_size == 0;
}

}  // namespace

void write_child(const Locked& locked, const ChildRecord& child) {
    const auto in_dump = [](Nanoseconds time) { return std::max<Nanoseconds>(time - dump_start(), 0); };
    Scoped<Payload> payload;
    payload.number(child.pid).number(in_dump(child.started_at)).number(in_dump(child.seen_at));
    payload.number(child.status_plus_one).number(child.has_file).text(child.program.view());
    payload.number(child.was_killed_by_parent);
    payload.number(child.work.processor_ms).number(child.work.page_faults * page_size());
    payload.number(child.readings).number(child.readings_at_steps).number(child.processor_ms_at_last_step);
    write_record(locked, format::Record::child, payload);
}

DumpFile dump_file_of(const Locked& /*locked*/, int pid) {
    static constinit std::array<char, 4096> buffer{};
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    system_call(SYS_prlimit64, pid, RLIMIT_NOFILE, 0, &limit);
    for (int offset = 0; offset < numbers_to_try; ++offset) {
        Text<64> link;
        link << "/proc/" << pid << "/fd/" << first_private_descriptor(limit.rlim_cur) + offset;
        if (is_file_of(pid, read_link(link.c_str(), buffer)))
            return is_empty(link.c_str()) ? DumpFile::empty : DumpFile::written;
    }
    return DumpFile::none;
}

}  // namespace stepleak::shim

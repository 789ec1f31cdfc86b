#include "sources/other_process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>

namespace stepleak::shim {
namespace {

constexpr int without_reaping = WEXITED | WNOHANG | WNOWAIT | __WALL;
constexpr std::int64_t tick_ms = 10;                // USER_HZ is 100 on every supported machine.
constexpr std::int64_t has_not_called_exec = 0x40;  // PF_FORKNOEXEC
constexpr std::size_t most_descendants = 4096;

// Guarded by the lock.
constinit std::array<char, std::size_t{64} << 10> buffer{};

Text<80> path_of(int pid, std::string_view name) {
    Text<80> path;
    return path << "/proc/" << pid << '/' << name;
}

void read_children(const char* path, Vector<int>& children) {
    std::string_view list = read_file(path, buffer);
    // A space follows each number, so one that the buffer has cut is left out.
    list = first_letters(list, list.rfind(' ') + 1);
    while (!list.empty()) {
        std::string_view word = take_until(list, " ");
        if (const auto pid = take_number(word); pid && !children.push_back(static_cast<int>(*pid))) return;
    }
}

}  // namespace

bool has_any_child() {
    siginfo_t info{};
    return system_call(SYS_waitid, P_ALL, 0, &info, without_reaping, 0) != -ECHILD;
}

ChildState peek_at_child(int pid) {
    siginfo_t info{};
    if (system_call(SYS_waitid, P_PID, pid, &info, without_reaping, 0) == -ECHILD) return {};
    return {true, info.si_pid == pid ? wait_status_of(info.si_code, info.si_status) : std::nullopt};
}

std::optional<int> wait_status_of(int code, int status) {
    if (code == CLD_EXITED) return W_EXITCODE(status & 0xff, 0);
    if (code == CLD_KILLED || code == CLD_DUMPED) return W_EXITCODE(0, status);
    return std::nullopt;
}

Work work_of_reaped_children() {
    rusage usage{};
    system_call(SYS_getrusage, RUSAGE_CHILDREN, &usage);
    return {(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000,
            usage.ru_minflt};
}

std::optional<ProcessFacts> read_facts(const Locked& /*locked*/, int pid) {
    // The 2nd field is the program's name in parentheses, which may hold anything.
    std::string_view line = read_file(path_of(pid, "stat").c_str(), buffer);
    take_until(line, "(");
    std::string_view rest = last_piece(line, ")");
    if (rest.size() == line.size()) return std::nullopt;
    ProcessFacts facts;
    facts.program << first_letters(line, line.size() - rest.size() - 1);
    facts.sleeps = rest.starts_with(" S");

    std::array<std::int64_t, 23> fields{};  // By their numbers in proc(5).
    for (std::size_t field = 2; field < fields.size(); ++field) {
        std::string_view word = take_until(rest, " ");
        fields[field] = static_cast<std::int64_t>(take_number(word).value_or(0));
    }
    facts.is_plain_fork = (fields[9] & has_not_called_exec) != 0;
    facts.work = {(fields[14] + fields[15] + fields[16] + fields[17]) * tick_ms, fields[10] + fields[11]};
    timespec now{};
    system_call(SYS_clock_gettime, CLOCK_BOOTTIME, &now);
    facts.age =
        std::max<Nanoseconds>(now.tv_sec * second + now.tv_nsec - fields[22] * tick_ms * millisecond, 0);
    return facts;
}

void list_children(const Locked& /*locked*/, int pid, Vector<int>& children) {
    alignas(8) static constinit std::array<char, 4096> entries{};
    const long folder =
        system_call(SYS_openat, AT_FDCWD, path_of(pid, "task").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    for (long size = 0; (size = system_call(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
        for (long at = 0; at < size;) {
            const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
            at += entry.d_reclen;
            if (entry.d_name[0] != '.')
                read_children((path_of(pid, "task/") << entry.d_name << "/children").c_str(), children);
        }
    }
    system_call(SYS_close, folder);
}

void list_children_of_this_thread(const Locked& /*locked*/, Vector<int>& children) {
    read_children("/proc/thread-self/children", children);
}

std::int64_t unrecorded_memory(const Locked& locked, int pid) {
    std::int64_t bytes = 0;
    Scoped<Vector<int>> descendants;
    const auto add = [&](int process) {
        const std::string_view status = read_file(path_of(process, "status").c_str(), buffer);
        bytes += number_after(status, "RssAnon:").value_or(0) + number_after(status, "VmSwap:").value_or(0);
        list_children(locked, process, descendants);
    };
    add(pid);
    for (std::size_t next = 0; next < std::min(descendants.size(), most_descendants); ++next) {
        if (dump_file_of(locked, descendants[next]) == DumpFile::none) add(descendants[next]);
    }
    return bytes;
}

std::int64_t private_memory(int pid) {
    std::array<char, 2048> text{};
    const std::string_view rollup = read_file(path_of(pid, "smaps_rollup").c_str(), text);
    return number_after(rollup, "Private_Dirty:").value_or(0) + number_after(rollup, "SwapPss:").value_or(0);
}

}  // namespace stepleak::shim

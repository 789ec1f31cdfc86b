#include "run/liveness.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <sstream>
#include <utility>

#include "base/descriptor.hpp"

namespace stepleak::analyzer {
namespace {

// A process in a container may have our host's name and a pid that means nothing here.
constexpr std::time_t local_silence_s = 3;
constexpr std::time_t remote_silence_s = 600;

bool is_this_host(std::string_view host) {
    utsname system{};
    return ::uname(&system) == 0 && host == system.nodename;
}

}  // namespace

std::string read_process_file(int pid, const char* name) {
    const Descriptor file(::open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    std::array<char, 16384> chunk{};
    for (ssize_t got = 0; file && (got = ::read(file.number(), chunk.data(), chunk.size())) > 0;)
        text.append(chunk.data(), got);
    return text;
}

std::optional<SystemProcess> look_up_process(int pid) {
    // The 2nd field is the program's name in parentheses, which may hold anything. The 22nd is the start.
    const std::string line = read_process_file(pid, "stat");
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    SystemProcess process{.pid = pid};
    std::string state;
    fields >> state >> process.parent;
    std::string skipped;
    for (int field = 5; field < 22; ++field) fields >> skipped;
    if (!(fields >> process.start_ticks) || state == "Z" || state == "X") return std::nullopt;
    return process;
}

bool is_seen_running(const Member& member) {
    const ProcessInfo& info = member.info;
    const auto process = is_this_host(info.host) ? look_up_process(static_cast<int>(info.pid)) : std::nullopt;
    return process && process->start_ticks == info.start_ticks;
}

bool is_own_ancestor(const Member& member) {
    if (!is_seen_running(member)) return false;
    for (auto process = look_up_process(::getpid()); process; process = look_up_process(process->parent)) {
        if (std::cmp_equal(process->pid, member.info.pid)) return true;
    }
    return false;
}

bool is_seen_gone(const Member& member) {
    return is_this_host(member.info.host) && !is_seen_running(member) && !is_running(member);
}

bool is_running(const Member& member) {
    const ProcessInfo& info = member.info;
    struct stat status{};
    if (member.ending || member.restarted) return false;
    if (info.ended || member.replaced || ::stat(info.path.c_str(), &status) != 0) return false;
    const std::time_t silence = std::time(nullptr) - status.st_mtime;
    return is_seen_running(member) ||
           silence < (is_this_host(info.host) ? local_silence_s : remote_silence_s);
}

bool is_running(const Run& run) {
    return std::any_of(run.members.begin(), run.members.end(), [](const Member& member) {
        return (member.role == Role::main || member.role == Role::launcher) && !member.complete &&
               is_running(member);
    });
}

}  // namespace stepleak::analyzer

// Hooks on the functions that start, wait for and signal processes. No guard is held while the real one runs,
// since it may block, be cancelled, or return in a new process.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/fixed_text.hpp"
#include "base/symbols.hpp"
#include "sources/children.hpp"
#include "sources/other_process.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using Words = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Words,
                  Words);

constinit Next<pid_t()> next_fork("fork");
constinit Next<Spawn> next_posix_spawn("posix_spawn");
constinit Next<Spawn> next_posix_spawnp("posix_spawnp");
constinit Next<int(const char*, Words)> next_execv("execv");
constinit Next<int(const char*, Words)> next_execvp("execvp");
constinit Next<int(const char*, Words, Words)> next_execve("execve");
constinit Next<int(const char*, Words, Words)> next_execvpe("execvpe");
constinit Next<int(const char*)> next_system("system");
constinit Next<FILE*(const char*, const char*)> next_popen("popen");
constinit Next<int(FILE*)> next_pclose("pclose");
constinit Next<pid_t(int*)> next_wait("wait");
constinit Next<pid_t(pid_t, int*, int)> next_waitpid("waitpid");
constinit Next<pid_t(int*, int, rusage*)> next_wait3("wait3");
constinit Next<pid_t(pid_t, int*, int, rusage*)> next_wait4("wait4");
constinit Next<int(idtype_t, id_t, siginfo_t*, int)> next_waitid("waitid");
constinit Next<int(pid_t, int)> next_kill("kill");
constinit Next<int(int)> next_raise("raise");

// Before glibc 2.36, RTLD_NEXT finds the oldest version of a function. That of posix_spawn hands a file that
// is no program to the shell.
struct SpawnVersions {
    Spawn* oldest = nullptr;
    Spawn* current = nullptr;

    void find(const char* name) {
        oldest = reinterpret_cast<Spawn*>(dlvsym(RTLD_NEXT, name, oldest_glibc_version));
        current = reinterpret_cast<Spawn*>(dlvsym(RTLD_NEXT, name, "GLIBC_2.15"));
    }

    Spawn* in_place_of(Spawn* found) const { return found == oldest && current != nullptr ? current : found; }
};

constinit SpawnVersions spawn_versions;
constinit SpawnVersions spawnp_versions;

template <typename Function, typename... Arguments>
int forward(Next<Function>& next, Arguments... arguments) {
    if (auto* function = next.get()) return function(arguments...);
    errno = ENOSYS;
    return -1;
}

template <typename... Arguments>
int spawn(Spawn* next, pid_t* pid, const char* program, Arguments... arguments) {
    if (next == nullptr) return ENOSYS;
    pid_t own = 0;
    if (pid == nullptr) pid = &own;
    const Birth birth = prepare_birth();
    const int error = next(pid, program, arguments...);
    if (error == 0) note_child(birth, *pid, program);
    return error;
}

// `wait` takes the place for the status.
template <typename Function>
pid_t reap(int* status, Function wait) {
    int own = 0;
    if (status == nullptr) status = &own;
    const pid_t pid = wait(status);
    if (pid > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status))) note_end(pid, *status);
    return pid;
}

bool has_default_action(int signal) {
    std::array<Address, 4> action{};  // The kernel's form, with the handler first.
    return system_call(SYS_rt_sigaction, signal, 0, action.data(), sizeof(std::uint64_t)) == 0 &&
           action[0] == 0;
}

// A program that has shut down in order sends itself the signal again, so that its parent sees the cause.
// The recording goes on, since the signal may be blocked, and the first process of a container survives it.
void note_own_signal(int signal) {
    const Inside inside;
    if (!inside || !owns_tables() || !has_default_action(signal)) return;
    const Locked locked;
    if (!locked) return;
    run_on_side_stack(locked, [&] {
        Text<24> number;
        Scoped<Payload> payload;
        write_record(locked, format::Record::property,
                     payload.text("stop_signal").text((number << signal).view()));
        flush_dump(locked);
    });
}

bool asks_to_stop(int signal) { return signal == SIGTERM || signal == SIGINT; }

bool includes_this_process(pid_t target) {
    return target == 0 || target == system_call(SYS_getpid) ||
           (target < -1 && target == -system_call(SYS_getpgid, 0));
}

}  // namespace

void start_child_hooks() {
    spawn_versions.find("posix_spawn");
    spawnp_versions.find("posix_spawnp");
    look_up(next_fork, next_posix_spawn, next_posix_spawnp, next_execv, next_execvp, next_execve,
            next_execvpe, next_system, next_popen, next_pclose, next_wait, next_waitpid, next_wait3,
            next_wait4, next_waitid, next_kill, next_raise);
}

STEPLEAK_EXPORT pid_t fork() noexcept {
    const Birth birth = prepare_birth();
    const pid_t pid = forward(next_fork);
    if (pid > 0) note_child(birth, pid, "");
    return pid;
}

STEPLEAK_EXPORT int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, Words arguments, Words variables) {
    return spawn(spawn_versions.in_place_of(next_posix_spawn.get()), pid, path, actions, attributes,
                 arguments, variables);
}

STEPLEAK_EXPORT int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                                 const posix_spawnattr_t* attributes, Words arguments, Words variables) {
    return spawn(spawnp_versions.in_place_of(next_posix_spawnp.get()), pid, file, actions, attributes,
                 arguments, variables);
}

// vfork cannot be wrapped, since its child would return through the hook's frame. But the child calls exec on
// its parent's stack, which still shows who started it.
STEPLEAK_EXPORT int execv(const char* path, Words arguments) noexcept {
    note_exec(path);
    return forward(next_execv, path, arguments);
}

STEPLEAK_EXPORT int execvp(const char* file, Words arguments) noexcept {
    note_exec(file);
    return forward(next_execvp, file, arguments);
}

STEPLEAK_EXPORT int execve(const char* path, Words arguments, Words variables) noexcept {
    note_exec(path);
    return forward(next_execve, path, arguments, variables);
}

STEPLEAK_EXPORT int execvpe(const char* file, Words arguments, Words variables) noexcept {
    note_exec(file);
    return forward(next_execvpe, file, arguments, variables);
}

STEPLEAK_EXPORT int system(const char* command) {
    const Nanoseconds start = monotonic_time();
    const int status = forward(next_system, command);
    if (command != nullptr && status != -1) note_end_of_shell(start, status);
    return status;
}

STEPLEAK_EXPORT FILE* popen(const char* command, const char* mode) {
    auto* next = next_popen.get();
    const Birth birth = prepare_birth();
    FILE* stream = next != nullptr ? next(command, mode) : nullptr;
    if (stream != nullptr) note_piped_shell(birth);
    return stream;
}

STEPLEAK_EXPORT int pclose(FILE* stream) {
    const int status = forward(next_pclose, stream);
    if (status != -1) note_end_of_piped_shell(status);
    return status;
}

STEPLEAK_EXPORT pid_t wait(int* status) {
    return reap(status, [](int* place) { return forward(next_wait, place); });
}

STEPLEAK_EXPORT pid_t waitpid(pid_t pid, int* status, int flags) {
    return reap(status, [=](int* place) { return forward(next_waitpid, pid, place, flags); });
}

STEPLEAK_EXPORT pid_t wait3(int* status, int flags, rusage* usage) noexcept {
    return reap(status, [=](int* place) { return forward(next_wait3, place, flags, usage); });
}

STEPLEAK_EXPORT pid_t wait4(pid_t pid, int* status, int flags, rusage* usage) noexcept {
    return reap(status, [=](int* place) { return forward(next_wait4, pid, place, flags, usage); });
}

STEPLEAK_EXPORT int waitid(idtype_t kind, id_t id, siginfo_t* info, int flags) {
    siginfo_t own{};
    if (info == nullptr) info = &own;
    const int result = forward(next_waitid, kind, id, info, flags);
    if (result != 0 || info->si_pid <= 0 || (flags & WNOWAIT) != 0) return result;
    if (const std::optional status = wait_status_of(info->si_code, info->si_status))
        note_end(info->si_pid, *status);
    return result;
}

STEPLEAK_EXPORT int kill(pid_t pid, int signal) noexcept {
    if (signal == SIGKILL && pid > 0) note_kill(pid);
    if (asks_to_stop(signal) && includes_this_process(pid)) note_own_signal(signal);
    return forward(next_kill, pid, signal);
}

STEPLEAK_EXPORT int raise(int signal) noexcept {
    if (asks_to_stop(signal)) note_own_signal(signal);
    return forward(next_raise, signal);
}

}  // namespace stepleak::shim

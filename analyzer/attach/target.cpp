#include "attach/target.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "attach/machine.hpp"
#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "run/liveness.hpp"
#include "stepleak/attach.hpp"
#include "stepleak/format.hpp"
#include "symbols/program_file.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view start_anew = "start the job with `stepleak run` instead";

template <typename Number>
Number last_number_in(const std::string& text, std::ios_base& (*base)(std::ios_base&) = std::dec) {
    std::istringstream words(text);
    Number last{};
    for (Number number{}; words >> base >> number;) last = number;
    return last;
}

std::string target_of_link(const fs::path& link) {
    std::error_code ignored;
    return fs::read_symlink(link, ignored);
}

bool may_trace_all() {
    return (last_number_in<std::uint64_t>(status_of(::getpid(), "CapEff"), std::hex) >> CAP_SYS_PTRACE & 1) !=
           0;
}

void refuse_other_programs(int pid) {
    const ProgramFile program = read_program_file(proc_path(pid, "exe"));
    if (program.machine != own_machine())
        throw Obstacle("its program is for another processor, or has 32 bits; stepleak cannot track it",
                       true);
    if (program.loader.empty() && !base_name(program_of(pid)).starts_with("ld"))
        throw Obstacle("its program is statically linked, so it cannot load a library; link it dynamically",
                       true);
    if (program.loader.find("musl") != std::string::npos)
        throw Obstacle(
            "it uses musl, and stepleak needs glibc; use a glibc build, such as Debian's or Ubuntu's", true);
}

}  // namespace

std::string proc_path(int pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }

std::string status_of(int pid, std::string_view field) {
    const std::string status = read_process_file(pid, "status");
    for (const std::string_view line : split_at(status, "\n")) {
        if (line.starts_with(fmt::format("{}:\t", field))) return std::string(line.substr(field.size() + 2));
    }
    return "";
}

// The last of each line's ids is the one that files go by.
Owner owner_of(int pid) {
    return {last_number_in<uid_t>(status_of(pid, "Uid")), last_number_in<gid_t>(status_of(pid, "Gid"))};
}

std::string starting_variable(int pid, std::string_view name) {
    const std::string variables = read_process_file(pid, "environ");
    for (const std::string_view entry : split_at(variables, {"\0", 1})) {
        if (entry.starts_with(fmt::format("{}=", name))) return std::string(entry.substr(name.size() + 1));
    }
    return "";
}

std::vector<int> threads_of(int pid) {
    std::vector<int> threads{pid};
    std::error_code error;
    for (fs::directory_iterator entry(proc_path(pid, "task"), error), end; entry != end;
         entry.increment(error)) {
        if (const int thread = last_number_in<int>(entry->path().filename()); thread != pid)
            threads.push_back(thread);
    }
    return threads;
}

std::string program_of(int pid) { return target_of_link(proc_path(pid, "exe")); }

// A child has its parent's file open until it calls exec, so the name must have its own pid as it knows that.
std::string open_dump_file(int pid, std::string_view likely_link) {
    const std::string own_part = fmt::format("-{}-", last_number_in<int>(status_of(pid, "NSpid")));
    const auto leads_to_it = [&](const fs::path& link) {
        const std::string target = target_of_link(link);
        return target.ends_with(format::file_suffix) &&
               (own_part == "-0-" || base_name(target).find(own_part) != std::string_view::npos);
    };
    if (!likely_link.empty() && leads_to_it(likely_link)) return std::string(likely_link);
    std::error_code error;
    for (fs::directory_iterator entry(proc_path(pid, "fd"), error), end; entry != end;
         entry.increment(error)) {
        if (leads_to_it(entry->path())) return entry->path();
    }
    return "";
}

bool has_shim(int pid) {
    return read_process_file(pid, "maps").find(fmt::format("/{}", attach::library_name)) != std::string::npos;
}

Obstacle lack_of_rights(int pid) {
    int yama = 0;
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> yama;
    if (const int tracer = last_number_in<int>(status_of(pid, "TracerPid")); tracer != 0)
        return Obstacle(
            fmt::format("process {} traces it already, as a debugger does; end that first", tracer));
    if (yama == 3)
        return Obstacle(fmt::format(
            "kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot; {}", start_anew));
    if (may_trace_all())
        return Obstacle(fmt::format(
            "a seccomp profile, AppArmor or SELinux forbids tracing it; attach from the host, or {}",
            start_anew));
    if (::geteuid() == 0)
        return Obstacle(
            "root lacks the capability to trace here, as is usual in a container; attach from the host, or "
            "start the "
            "container with --cap-add SYS_PTRACE");
    if (const uid_t user = owner_of(pid).user; user != ::geteuid())
        return Obstacle(fmt::format("it belongs to another user, number {}; run this with sudo", user));
    if (yama != 0)
        return Obstacle(
            fmt::format("kernel.yama.ptrace_scope is {}, so only root may trace it; run this with sudo, or "
                        "set that to 0 with sysctl",
                        yama));
    return Obstacle("it has changed its user, or has asked not to be traced; run this with sudo");
}

void check_for_obstacles(int pid) {
    if (!Descriptor(::open(proc_path(pid, "mem").c_str(), O_RDWR | O_CLOEXEC)) ||
        status_of(pid, "TracerPid") > "0")
        throw lack_of_rights(pid);
    if (status_of(pid, "State").starts_with('T'))
        throw Obstacle(fmt::format("it is stopped; let it go on with `kill -CONT {}`", pid));
    refuse_other_programs(pid);
    if (starting_variable(pid, "LD_PRELOAD").find(attach::library_name) != std::string::npos && has_shim(pid))
        throw Obstacle(
            "it was started with stepleak; `stepleak watch` and `stepleak snapshot` show its dump");
}

}  // namespace stepleak::analyzer

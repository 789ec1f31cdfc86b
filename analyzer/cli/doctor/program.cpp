#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "attach/machine.hpp"
#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "cli/doctor/diagnosis.hpp"
#include "symbols/program_file.hpp"

namespace stepleak::analyzer {
namespace {

constexpr int max_nested_scripts = 4;
constexpr std::size_t max_line = 256;
constexpr std::string_view go_inside = "move `stepleak run` inside it, right in front of the job";

std::string start_of(const std::string& path) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::array<char, max_line> text{};
    return ::pread(file.number(), text.data(), text.size() - 1, 0) > 0 ? text.data() : "";
}

std::string behind_scripts(std::string path) {
    for (int depth = 0; depth < max_nested_scripts; ++depth) {
        const std::string line = start_of(path);
        const std::size_t start = line.find_first_not_of(" \t", 2);
        if (!line.starts_with("#!") || start == std::string::npos) break;
        path = line.substr(start, line.find_first_of(" \t\n", start) - start);
    }
    return path;
}

// The loader ignores LD_PRELOAD in a program that starts with more rights than its caller has.
bool examine_privileges(const std::string& path, Diagnosis& diagnosis) {
    struct stat status{};
    struct statvfs mount{};
    if (::stat(path.c_str(), &status) != 0) return false;
    if (::statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0) return false;
    const bool sets_user = (status.st_mode & S_ISUID) != 0;
    const bool sets_group = (status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0;
    const bool has_capabilities = ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
    if (!sets_user && !sets_group && !has_capabilities) return false;

    const bool gains = (sets_user && status.st_uid != ::getuid()) ||
                       (sets_group && status.st_gid != ::getgid()) || (has_capabilities && ::getuid() != 0);
    std::string_view what = sets_group ? "is setgid" : "has file capabilities";
    if (sets_user) what = "is setuid";
    diagnosis.add(
        gains ? Health::broken : Health::limited, "program",
        fmt::format("{} {}, so the loader ignores LD_PRELOAD{}", path, what,
                    gains ? "" : " for other users, though not for you"),
        fmt::format("track a plain copy of it (`cp` drops the privilege); if it only starts the job, {}",
                    go_inside));
    return gains;
}

bool examine_linking(const std::string& path, Diagnosis& diagnosis) {
    const auto [is_elf, machine, loader] = read_program_file(path);
    if (!is_elf || base_name(path).starts_with("ld-")) return false;
    const auto refuse = [&](std::string_view why, std::string remedy) {
        diagnosis.add(Health::broken, "program", fmt::format("{} {}", path, why), std::move(remedy));
        return true;
    };
    if (machine != own_machine())
        return refuse(fmt::format("is not a program for {}, which is all that this stepleak tracks",
                                  own_machine_name()),
                      "build it for that processor, or install stepleak's wheel for its own");
    if (loader.empty()) {
        return refuse("is statically linked, so no library can be preloaded into it",
                      "link it dynamically (no -static); dynamic programs that it starts are still tracked");
    }
    if (loader.find("musl") != std::string::npos)
        return refuse("uses musl, and stepleak needs glibc",
                      "use a glibc build, such as Debian's or Ubuntu's");
    return false;
}

bool starts_job_elsewhere(std::string_view name) {
    constexpr std::array<std::string_view, 13> programs = {
        "ssh",  "pdsh", "docker", "podman", "kubectl", "apptainer",  "singularity",
        "sudo", "su",   "sbatch", "qsub",   "bsub",    "systemd-run"};
    return std::ranges::count(programs, name) > 0;
}

// `env` and its child are too quick to be watched.
void examine_env(std::span<const std::string> words, Diagnosis& diagnosis) {
    for (std::size_t i = 0; i < words.size(); ++i) {
        const std::string& word = words[i];
        const bool unsets = word == "-u" || word == "--unset";
        if (unsets) ++i;
        const bool names_it = unsets ? i < words.size() && words[i] == "LD_PRELOAD"
                                     : word == "-uLD_PRELOAD" || word == "--unset=LD_PRELOAD";
        const bool replaces = word.starts_with("LD_PRELOAD=") && word.find("libstepleak.so") == word.npos;
        if (names_it || replaces || word == "-i" || word == "-" || word == "--ignore-environment") {
            diagnosis.add(Health::broken, "preload",
                          fmt::format("`env {}` clears LD_PRELOAD before the job starts", word),
                          std::string(go_inside));
        }
        if (!word.starts_with('-') && word.find('=') == word.npos) return;
    }
}

}  // namespace

std::string find_program(const std::string& name) {
    const auto is_program = [](const std::string& path) {
        struct stat status{};
        return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
               ::access(path.c_str(), X_OK) == 0;
    };
    if (name.find('/') != std::string::npos) return is_program(name) ? name : "";
    const char* search = std::getenv("PATH");
    for (const std::string_view folder : split_at(search == nullptr ? "/bin:/usr/bin" : search, ":")) {
        std::string path = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
        if (is_program(path)) return path;
    }
    return "";
}

bool examine_program(const std::string& path, Diagnosis& diagnosis) {
    const std::string program = behind_scripts(path);
    return examine_privileges(program, diagnosis) || examine_linking(program, diagnosis);
}

bool examine_command(std::span<const std::string> command, Diagnosis& diagnosis) {
    const std::string_view name = base_name(command.front());
    if (starts_job_elsewhere(name)) {
        diagnosis.add(Health::broken, "preload",
                      fmt::format("{} starts the job somewhere that LD_PRELOAD does not reach", name),
                      std::string(go_inside));
        return false;
    }
    const std::string path = find_program(command.front());
    if (path.empty()) {
        diagnosis.add(Health::broken, "program",
                      fmt::format("{} is not found, or not executable", command.front()),
                      "check its name, its mode and PATH");
        return false;
    }
    if (name == "env") examine_env(command.subspan(1), diagnosis);
    const std::string program = behind_scripts(path);
    if (examine_privileges(program, diagnosis)) return false;
    if (!examine_linking(program, diagnosis))
        diagnosis.add(Health::fine, "program", fmt::format("{} can have a library preloaded", program));
    return true;
}

}  // namespace stepleak::analyzer

#include "cli/shim_path.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <functional>

#include "base/error.hpp"
#include "cli/output.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

// Relative to the folder of the executable.
constexpr std::array places = {"../lib/stepleak", "../shim"};

bool survives_preload(std::string_view path) { return path.find_first_of(" :$") == std::string_view::npos; }

// Code is loaded through this folder, so nobody else may be able to write to it.
bool make_private_folder(const fs::path& folder) {
    ::mkdir(folder.c_str(), 0700);
    struct stat status{};
    return ::lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

std::string find_shim() {
    const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
    std::vector<std::string> tried;
    for (const char* place : places) {
        const fs::path path = (folder / place / "libstepleak.so").lexically_normal();
        if (::faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) == 0) return path;
        tried.push_back(path);
    }
    throw Error(fmt::format("libstepleak.so is missing (tried {}); build or install stepleak again",
                            joined(tried, ", ")));
}

std::string preload_list(const std::string& shim) {
    std::string list = shim;
    for (const std::string_view entry : split_at(variable("LD_PRELOAD"), ": ")) {
        if (!entry.empty() && !entry.ends_with("libstepleak.so")) list.append(":").append(entry);
    }
    return list;
}

std::string preloadable(const std::string& path) {
    if (survives_preload(path)) return path;
    for (const std::string_view base : {variable("TMPDIR"), std::string_view("/tmp")}) {
        const fs::path own = fs::path(base) / fmt::format("stepleak-{}", ::geteuid());
        const fs::path folder = own / fmt::format("{:x}", std::hash<std::string>{}(path));
        if (!base.starts_with('/') || !survives_preload(base)) continue;
        if (!make_private_folder(own) || !make_private_folder(folder)) continue;
        const fs::path link = folder / "libstepleak.so";
        std::error_code ignored;
        fs::create_symlink(path, link, ignored);
        if (fs::equivalent(link, path, ignored)) return link;
    }
    throw Error(fmt::format(
        "LD_PRELOAD cannot hold the path {}, and no link to it can be made in TMPDIR; install stepleak in a "
        "folder with no space, colon or $ in its path",
        path));
}

}  // namespace stepleak::analyzer

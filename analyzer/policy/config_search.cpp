#include <fmt/core.h>

#include <filesystem>

#include "dump/error.hpp"
#include "policy/config.hpp"
#include "policy/text_file.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

std::string read_config_file(const std::string& path) {
    return read_text_file(path, "configuration", std::size_t{1} << 20);
}

bool is_there(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

std::optional<Config> config_in(const fs::path& folder) {
    const std::string own = folder / "stepleak.toml";
    const std::string shared = folder / "pyproject.toml";
    std::optional<Config> config;
    if (is_there(shared)) {
        // A pyproject.toml that does not mention us is not ours to find fault with.
        const std::string text = read_config_file(shared);
        if (text.find("stepleak") != std::string::npos) config = parse_config(text, shared);
    }
    if (!is_there(own)) return config;
    if (config)
        throw Error(
            fmt::format("both {} and {} configure stepleak; keep one, or pass --config", own, shared));
    return parse_config(read_config_file(own), own);
}

}  // namespace

Config load_config(const std::string& path) {
    if (!path.empty()) {
        if (auto config = parse_config(read_config_file(path), path)) return *config;
        throw Error(fmt::format("{} has no [tool.stepleak] table; add one, or leave out --config", path));
    }
    std::error_code ignored;
    fs::path absolute = fs::current_path(ignored);
    for (fs::path folder;; folder /= "..", absolute = absolute.parent_path()) {
        if (auto config = config_in(folder)) return *config;
        if (is_there(folder / ".git") || absolute == absolute.parent_path()) return {};
    }
}

}  // namespace stepleak::analyzer

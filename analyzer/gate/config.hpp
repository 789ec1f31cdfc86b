// The gate's configuration: stepleak.toml, or [tool.stepleak] in pyproject.toml. docs/ci.md lists the keys.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "findings/limits.hpp"
#include "gate/suppressions.hpp"

namespace stepleak::analyzer {

// The most bytes that may be live at once in one process.
struct Ceiling {
    std::string domain;  // It holds for each of its pools. If empty, for all memory together.
    double bytes = 0;
};

using DomainNames = std::span<const std::string_view>;

struct Config {
    std::string path;  // Empty if there is no file.
    Limits limits;
    std::vector<Ceiling> ceilings;
    std::vector<Suppression> suppressions;
};

// Throws Error with the file, the line and a suggestion. A pyproject.toml without our table gives nothing.
std::optional<Config> parse_config(std::string_view text, const std::string& path, DomainNames domains);

// Reads the named file. With no name, it takes the nearest one from the working directory up to the root of
// its repository, or the defaults.
Config load_config(const std::string& path, DomainNames domains);

// Reads a file or a pipe that the user named. Throws Error, which calls it the `what`, if that fails, if it
// has more than `max_size` bytes or if it is UTF-16.
std::string read_text_file(const std::string& path, std::string_view what, std::size_t max_size);

}  // namespace stepleak::analyzer

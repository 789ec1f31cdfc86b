// The gate's configuration: stepleak.toml, or [tool.stepleak] in pyproject.toml. docs/ci.md lists the keys.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/settings.hpp"
#include "policy/ceilings.hpp"
#include "policy/suppressions.hpp"

namespace stepleak::analyzer {

struct Config {
    std::string path;  // Empty if there is no file.
    Limits limits;
    std::map<Unit, double> warm_up;
    std::vector<Ceiling> ceilings;
    std::vector<Suppression> suppressions;
};

// Throws Error with the file, the line and a suggestion. A pyproject.toml without our table gives nothing.
std::optional<Config> parse_config(std::string_view text, const std::string& path);

// Reads the named file. With no name, it takes the nearest one from the working directory up to the root of
// its repository, or the defaults.
Config load_config(const std::string& path);

}  // namespace stepleak::analyzer

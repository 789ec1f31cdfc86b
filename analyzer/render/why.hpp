// The output of `stepleak why`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "explain/instances.hpp"
#include "model/report.hpp"

namespace stepleak::analyzer {

struct ShownGroup {
    InstanceGroup group;
    std::vector<Frame> frames;
};

// What one process's graph says about some types.
struct TypeAnswer {
    std::uint32_t pid = 0;
    std::optional<int> rank;
    Role role = Role::main;
    std::string moment;  // Of the graph, in words.
    bool truncated = false;
    std::vector<LiveType> live;
    std::vector<ShownGroup> groups;
};

std::string render_finding_text(const Finding& finding);
std::string render_types_text(std::span<const TypeAnswer> answers);
std::string render_types_json(std::span<const TypeAnswer> answers);

}  // namespace stepleak::analyzer

// The output of `stepleak why`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "findings/report.hpp"
#include "holders/instances.hpp"
#include "output/formats.hpp"

namespace stepleak::analyzer {

struct ShownGroup {
    InstanceGroup group;
    std::vector<Frame> frames;
    const Finding* finding = nullptr;  // What the group is part of, if it grows. Only the text has it.
};

// What one process's graph says about some types.
struct TypeAnswer {
    std::size_t process = 0;  // A position in the dump's members.
    std::uint32_t pid = 0;
    std::optional<int> rank;
    Role role = Role::main;
    std::string moment;  // Of the graph, in words.
    bool truncated = false;
    std::vector<LiveType> live;
    std::vector<ShownGroup> groups;
    std::string remark;  // Why live objects are in no group.
};

std::string render_finding_text(const Finding& finding, const RenderOptions& options);
std::string render_types_text(std::span<const TypeAnswer> answers, std::span<const std::string> hints,
                              const RenderOptions& options);
std::string render_types_json(std::span<const TypeAnswer> answers);

}  // namespace stepleak::analyzer

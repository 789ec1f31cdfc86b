// The processes of one run, and how they are related.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "records/process.hpp"
#include "run/remarks.hpp"

namespace stepleak::analyzer {

enum class Role : std::uint8_t { main, worker, launcher, helper };

constexpr std::string_view name_of(Role role) {
    constexpr std::array<std::string_view, 4> names = {"main", "worker", "launcher", "helper"};
    return names.at(static_cast<std::size_t>(role));
}

struct Member {
    ProcessInfo info;
    Role role = Role::helper;
    std::optional<int> rank;
    std::optional<std::size_t> parent;  // A position in Run::members.
    std::optional<std::size_t> main;    // The nearest main process above a worker or helper.
    bool replaced = false;              // It called exec, and a later file goes on.
    bool restarted = false;             // It belongs to an attempt that a later one has replaced.
    bool complete = false;
};

struct Run {
    std::vector<Member> members;          // Main processes first, by rank.
    std::vector<Member> left_out;         // Other ranks and earlier attempts. Their links mean nothing.
    std::vector<std::string> unreadable;  // Files that may belong to the run, each with a gap.
    Remarks gaps;
    Remarks warnings;
};

}  // namespace stepleak::analyzer

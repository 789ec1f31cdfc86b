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

struct Ending {
    int status = 0;
    int signal = 0;           // Not 0 if a signal ended it.
    std::uint64_t at_ns = 0;  // On the host's monotonic clock.
    bool was_killed_by_parent = false;
    bool is_stop = false;  // By SIGTERM or SIGINT, which is as good as a return.

    [[nodiscard]] bool is_failure() const { return (status != 0 || signal != 0) && !is_stop; }
};

// What the user knows a process by.
struct ProcessName {
    Role role = Role::helper;
    std::string target{};   // The function or class that multiprocessing runs in it.
    std::string program{};  // A script, a module or an executable.

    [[nodiscard]] bool is_plain_main() const { return role == Role::main && target.empty(); }
};

struct Member {
    ProcessInfo info;
    Role role = Role::helper;
    std::optional<int> rank;
    std::optional<std::size_t> parent;  // A position in Run::members.
    std::optional<std::size_t> main;    // The nearest main process above a worker or helper.
    bool replaced = false;              // It called exec, and a later file goes on.
    bool restarted = false;             // It belongs to an attempt that a later one has replaced.
    bool complete = false;
    std::optional<Ending> ending;
    std::vector<Child> missing_children;     // They had files, which the dump lacks.
    std::vector<Child> unrecorded_children;  // They did real work that nobody recorded or measured.
};

// The latest run of a command other than that of the chosen run.
struct OtherCommand {
    remark::RunName name;
    std::vector<std::string> files;
    bool script_ran_again = false;  // Later, with other arguments.
};

struct Run {
    std::vector<Member> members;   // Main processes first, by rank, and the latest attempt first.
    std::vector<Member> left_out;  // Other ranks, and attempts too short to judge. Their links mean nothing.
    std::vector<std::string> unreadable;       // Files that may belong to the run, each with a gap.
    std::vector<OtherCommand> other_commands;  // The latest first. Empty if a run was named.
    Remarks gaps;
    Remarks warnings;
};

}  // namespace stepleak::analyzer

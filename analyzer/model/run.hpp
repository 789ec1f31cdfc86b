// Which files of a dump belong to one run, and how their processes are related.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/report.hpp"
#include "model/settings.hpp"
#include "model/timeline.hpp"

namespace stepleak::analyzer {

struct Member {
    ProcessInfo info;
    Role role = Role::helper;
    std::optional<int> rank;
    std::optional<std::size_t> parent;  // A position in Run::members.
    std::optional<std::size_t> main;    // The nearest main process above a worker or helper.
    bool replaced = false;              // It called exec, and a later file goes on.
    bool complete = false;
};

struct Run {
    std::vector<Member> members;          // Main processes first, by rank.
    std::vector<Member> left_out;         // Other ranks and earlier attempts. Their links mean nothing.
    std::vector<std::string> unreadable;  // Files that may belong to the run, each with a gap.
    std::vector<std::string> gaps;
    std::vector<std::string> warnings;
    std::string other_runs;  // The warning that says which run of the folder this is.
};

// Takes a folder, searched with its subfolders, one file or a pack. Throws Error if it is missing or none of
// its files is readable. A folder without files gives a run with no members and a gap.
Run open_run(const std::string& dump, const Settings& settings);

// Of the member's loaded file. A worker or helper is placed on the steps of the main process above it, if
// that takes enough for a verdict.
Timeline timeline_of(const Run& run, const Member& member, const Process& process, const Settings& settings);

// Whether any file of the dump has this STEPLEAK_RUN token.
bool holds_launch(const std::string& dump, const std::string& token);

}  // namespace stepleak::analyzer

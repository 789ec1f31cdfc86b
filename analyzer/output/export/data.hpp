// What the exports are written from: bytes by stack, or bytes over time.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "output/formats.hpp"
#include "symbols/call_tree.hpp"

namespace stepleak::analyzer {

// What is live at one moment, or what was gained between two, summed over processes.
struct Profile {
    CallTree tree;
    std::map<std::pair<Domain, CallTree::Index>, Live> samples;
    Remarks warnings;
};

Profile make_profile(const ExportRequest& request);

// One process's memory at each of its snapshots, of which it has at least one.
struct History {
    const Member& member;
    const Process& process;
    Timeline timeline;                                    // A worker's steps are its parent's.
    std::map<Domain, std::vector<std::int64_t>> domains;  // The ones that it uses.
    std::vector<std::optional<std::int64_t>> resident;    // Where it was measured.
    std::uint64_t start_ns = 0;                           // After the first process of the run started.
};

// Visits the main processes and their workers, and returns warnings. Throws Error if there are none.
Remarks visit_histories(const Dump& dump, const std::function<void(const History&)>& visit);

// Why it was taken: a boundary, or the kind of a step.
std::string_view boundary_name(const Process& process, const Snapshot& snapshot);

}  // namespace stepleak::analyzer

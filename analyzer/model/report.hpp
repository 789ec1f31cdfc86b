// The result of an analysis, as plain data. Every output format renders this and nothing else.
// All text in it comes from the job and is untrusted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/accounts.hpp"
#include "model/settings.hpp"
#include "stepleak/format.hpp"

namespace stepleak::analyzer {

using format::Domain;

struct Frame {
    format::FrameKind kind{};
    std::string function;  // `module+0xoffset` where no symbol is known.
    std::string file;      // Short: relative to the job's directory or to the library's root. May be empty.
    std::string path;      // The same file where the job found it.
    std::uint32_t line = 0;
    std::string module;  // The file name of a native frame's library.
    std::uint64_t offset = 0;
    bool user = false;  // In the user's code, as opposed to a library's.
};

struct Site {
    Domain domain{};
    std::optional<int> device;
    double bytes_per_unit = 0;
    double blocks_per_unit = 0;
    std::vector<Frame> frames;  // Innermost first. Empty in the untraced site.
};

struct TensorInfo {
    std::vector<std::int64_t> shape;
    std::string dtype;
    std::string device;
    std::string placement;
    std::string mesh;
    std::string name;
    std::int64_t local_bytes = 0;
};

struct ObjectGrowth {
    std::string type;
    double per_unit = 0;
    double bytes_per_unit = 0;
    std::optional<TensorInfo> tensor;
};

enum class HolderKind : std::uint8_t { unknown, python, cycle, native, lost };

constexpr std::string_view name_of(HolderKind kind) {
    constexpr std::array<std::string_view, 5> names = {"unknown", "python", "cycle", "native", "lost"};
    return names.at(static_cast<std::size_t>(kind));
}

struct Holder {
    HolderKind kind = HolderKind::unknown;
    std::vector<std::string> path;                      // From the root to the leaked object.
    std::vector<std::vector<std::string>> other_paths;  // Holders that must let go too.
    std::string detail;                                 // Such as "an lru_cache with no size limit".
};

struct CurvePoint {
    double position = 0;  // In steps, trials or seconds.
    double bytes = 0;
};
using Curve = std::vector<CurvePoint>;

using DomainRates = std::array<double, format::domain_count>;

// One process's part in a finding.
struct Share {
    std::size_t process = 0;  // A position in Report::processes.
    double bytes_per_unit = 0;
    DomainRates by_domain{};
};

// Why a finding is shown but cannot gate.
struct Excuse {
    std::string kind;  // "suppressed", "baseline", "bounded" or "note".
    std::string reason;
};

// A peak over the user's ceiling.
struct Breach {
    double bytes = 0;
    double ceiling = 0;
};

struct Finding {
    std::string id;
    bool gating = false;
    std::optional<Excuse> excuse;
    bool suppression_lapsed = false;  // Its suppression has expired or is over budget.
    std::optional<Breach> peak;       // Set in a finding that is about no growth, and has no sites.
    Unit unit = Unit::step;
    double bytes_per_unit = 0;
    double from = 0;  // The stretch in which it grows, in units.
    double to = 0;
    std::vector<Domain> domains;  // Largest first.
    std::vector<int> ranks;
    std::vector<Share> shares;
    std::vector<Site> sites;  // The cause first, then by size. The smallest are left out.
    std::size_t site_count = 0;
    std::vector<ObjectGrowth> objects;
    Holder holder;
    std::string summary;  // One line that says what is kept.
    std::string advice;   // The next step.
    Curve curve;          // Live bytes in the process with the largest share.
};

enum class Role : std::uint8_t { main, worker, launcher, helper };

constexpr std::string_view name_of(Role role) {
    constexpr std::array<std::string_view, 4> names = {"main", "worker", "launcher", "helper"};
    return names.at(static_cast<std::size_t>(role));
}

struct ProcessSummary {
    std::string path;  // Of its file, for load_process().
    std::string host;
    std::uint32_t pid = 0;
    std::optional<int> rank;
    Role role = Role::main;
    std::string command;
    std::uint64_t steps = 0;
    std::uint64_t trials = 0;
    double seconds = 0;
    std::string step_boundary;  // In words. Empty without steps.
    std::string trial_boundary;
    bool complete = false;
    bool exact = false;
    std::int64_t peak_bytes = 0;  // The highest total of any snapshot.

    // The smallest growth that it could have shown, for each unit with enough points for a verdict.
    std::map<Unit, double> sensitivity;

    // Live bytes by domain, in at most a few hundred points.
    Unit curve_unit = Unit::second;
    std::map<Domain, Curve> curves;
    std::vector<double> trial_starts;  // In curve_unit.

    Accounts accounts;
};

// Memory that grew after the start and then stopped.
struct Plateau {
    std::string where;
    double bytes = 0;
    Unit unit = Unit::step;
    double until = 0;
};

enum class Verdict : std::uint8_t { clean, leak, inconclusive };

constexpr std::string_view name_of(Verdict verdict) {
    constexpr std::array<std::string_view, 3> names = {"clean", "leak", "inconclusive"};
    return names.at(static_cast<std::size_t>(verdict));
}

struct Report {
    std::string dump;  // As the user wrote it.
    Verdict verdict = Verdict::inconclusive;
    Limits limits;
    std::vector<ProcessSummary> processes;
    std::vector<Finding> findings;  // Most important first.
    std::vector<Plateau> levelled_off;
    std::map<Unit, double> sensitivity;  // The worst among the main processes.
    std::vector<std::string> gaps;       // Why the run cannot be called clean: each a cause and a remedy.
    std::vector<std::string> warnings;   // What makes the report less detailed.
    std::string other_runs;              // The warning that says which run of a folder this is.
    std::vector<std::string> notes;
    std::vector<std::string> unused_suppressions;
};

}  // namespace stepleak::analyzer

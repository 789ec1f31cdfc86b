// All that a report can say beside its findings, as data. A list decides whether one is a gap, a warning or a
// note, and output/remarks.cpp has the words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "rules/rules.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

namespace remark {

// Those without details.
enum class Plain : std::uint8_t {
    only_launchers,
    graph_truncated,
    baseline_inconclusive,
    limit_tighter_than_recorded
};

struct EmptyDump {
    std::string path;
};

struct UnreadableFile {
    std::string error;
};

struct DamagedFile {
    std::string path;
    Damage damage;
};

struct MoreDamagedFiles {
    std::size_t count = 0;
};

struct Ranks {
    std::vector<int> missing;
    std::size_t present = 0;
    int world_size = 0;
    bool may_run_elsewhere = false;
};

struct RunName {
    std::string name;
    std::vector<std::string> arguments;
    std::string folder;
    std::uint64_t start_ns = 0;
};

struct OtherRuns {
    std::variant<RunName, std::string> chosen;  // Or the name that none has.
    std::vector<RunName> others;                // The latest first.
};

struct OtherRunFails {
    RunName run;
    bool leaks = false;  // Otherwise it is inconclusive.
};

struct NothingRecorded {
    RunName run;
};

struct Restarted {
    std::size_t earlier_processes = 0;
};

struct ProcessLeftOut {
    std::uint32_t pid = 0;
    std::string error;
};

struct JobFailed {
    int status = 0;
    int signal = 0;
};

// Both name the first of the children.
struct MissingChildren {
    std::size_t count = 0;
    std::uint32_t pid = 0;
};

struct UnrecordedChildren {
    std::size_t count = 0;
    std::string program;
    double seconds = 0;
};

struct OnlyWaited {
    std::string program;
};

struct TooShort {
    std::uint64_t steps = 0;
    std::uint64_t trials = 0;
    double seconds = 0;
    std::map<Unit, double> warm_up;
};

enum class Shortfall : std::uint8_t {
    still_running,
    killed,
    killed_or_running,
    left_recording,
    out_of_memory,
    children_unrecorded,
    left_shared_files,
    small_blocks_untraced
};

// The output says a thing once, however many processes it is true of.
struct AboutProcess {
    std::string program;
    std::uint32_t pid = 0;
    std::optional<int> rank;  // Of a main process in a job of several ranks.
    std::variant<Problem, JobFailed, MissingChildren, UnrecordedChildren, OnlyWaited, TooShort, Shortfall>
        what;
};

struct DamagedGraph {
    std::string fault;
};

struct LeftoverModels {
    int count = 0;
    double bytes = 0;
    std::string path;  // As path_label() prints it.
    const Rule* rule = nullptr;
};

// One of the largest holders of what a process had when it was attached to.
struct EarlierHolder {
    std::string path;
    double bytes = 0;
    std::optional<int> rank;
};

// What a line piles up after the last step, outside any loop of calls.
struct AfterLastStep {
    double bytes = 0;
    std::string place;
};

// One holder gains what another loses, so the total cannot tell whether the first leaks.
struct Transfer {
    double bytes_per_step = 0;
    std::string gaining_place;
    std::string losing_place;  // Empty for the memory from before an attaching.
};

// It has gained much in each of the last steps, but they are too few for a trend.
struct LateGrowth {
    double bytes = 0;
    double steps = 0;
    std::string place;
};

// In a run without steps, the total rose until the end, and no site did so steadily.
struct RiseToTheEnd {
    double bytes = 0;
};

// Garbage that piled up before a collection freed it.
struct CollectedPile {
    std::string place;
    double bytes = 0;
};

struct SumGates {
    double times_the_limit = 0;
};

struct WorseThanBaseline {
    std::string id;
    Unit unit{};
    double rate = 0;
    double before = 0;
};

struct SuppressionName {
    std::string where;  // "stepleak.toml:12"
    std::string reason;
    std::string expires;  // Its last day as YYYY-MM-DD, which sorts as text. Empty for never.
};

struct OverBudget {
    Unit unit{};
    double spent = 0;
    std::optional<double> budget;
};

struct LapsedSuppression {
    SuppressionName name;
    std::optional<OverBudget> over_budget;  // Otherwise it has expired.
};

struct ConfigUsed {
    std::string path;
};

}  // namespace remark

using Remark =
    std::variant<remark::Plain, remark::EmptyDump, remark::UnreadableFile, remark::DamagedFile,
                 remark::MoreDamagedFiles, remark::Ranks, remark::OtherRuns, remark::OtherRunFails,
                 remark::NothingRecorded, remark::Restarted, remark::ProcessLeftOut, remark::AboutProcess,
                 MissingSymbols, remark::DamagedGraph, remark::LeftoverModels, remark::EarlierHolder,
                 remark::AfterLastStep, remark::Transfer, remark::LateGrowth, remark::RiseToTheEnd,
                 remark::CollectedPile, remark::SumGates, remark::WorseThanBaseline, remark::SuppressionName,
                 remark::LapsedSuppression, remark::ConfigUsed>;
using Remarks = std::vector<Remark>;

template <typename List>
void append(Remarks& remarks, const List& more) {
    remarks.insert(remarks.end(), more.begin(), more.end());
}

// A command cannot go on, for a reason that a report would give as a remark.
struct Refusal : Error {
    explicit Refusal(Remark why) : Error("the dump cannot be used"), reason(std::move(why)) {}

    Remark reason;
};

}  // namespace stepleak::analyzer

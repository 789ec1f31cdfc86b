// The output of compare, diff, peak, watch and why. The text is in the file of that name.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "account/difference.hpp"
#include "account/peaks.hpp"
#include "gate/comparison.hpp"
#include "holders/instances.hpp"
#include "output/formats.hpp"

namespace stepleak::analyzer {

std::string render_diff_text(const Difference& difference, const RenderOptions& options);
std::string render_diff_json(const Difference& difference);

struct ProcessPeaks : Peaks {
    const ProcessSummary& process;
};

struct PeaksView {
    std::vector<ProcessPeaks> processes;
    std::vector<Role> left_out;  // Of the processes that --all would add.
    Remarks warnings;
    std::size_t most_lines = 5;
};

std::string render_peaks_text(const PeaksView& view, const RenderOptions& options);
std::string render_peaks_json(const PeaksView& view);

// "CUDA tensors", with "on GPU 1" unless that goes without saying.
std::string pool_in_words(const Pool& pool, const Peaks& peaks);

// "resident memory rose from 410 MB to 512 MB (+25%)"
std::string headline_of(const Comparison& comparison);
std::vector<std::string> gaps_in_words(const Comparison& comparison);
std::vector<std::string> notes_in_words(const Comparison& comparison);

struct ChangeRow {
    std::string name;
    Amounts amounts;
};

// What has changed in one resource, under a heading such as "by line".
std::vector<std::pair<std::string_view, std::vector<ChangeRow>>> changes_in(const ResourceChange& change);

// "+101 MB", or "+3" of a resource that is counted.
std::string change_in_words(double amount, Resource resource);

// In Prometheus's text format.
std::string render_metrics(const Report& report, bool is_running);

// One screen, to be drawn over the last.
std::string render_watch_screen(const Report& report, Terminal terminal);

// The same as one line, for a log.
std::string render_watch_line(const Report& report);

// The summary once the job has ended.
std::string render_watch_end(const Report& report, RenderOptions options);

struct ShownGroup {
    InstanceGroup group;
    std::vector<Frame> frames;
    const Finding* finding = nullptr;  // What the group is part of, if it grows. Only the text has it.
};

struct GraphMoment {
    Boundary boundary{};
    std::string label;
    Unit unit{};
    double position = 0;
};

// Objects of the types are alive, but none is known to be newer than the moment of --since.
struct NoneSince {
    std::string moment;
    bool graph_is_older = false;
};

// What one process's graph says about some types.
struct TypeAnswer {
    std::size_t process = 0;  // A position in the dump's members.
    std::uint32_t pid = 0;
    std::optional<int> rank;
    Role role = Role::main;
    GraphMoment moment;
    bool truncated = false;
    std::vector<LiveType> live;
    std::vector<ShownGroup> groups;
    std::optional<NoneSince> none_since;
};

// A word that names no live type, and the command that was probably meant.
struct Hint {
    std::string subject;
    std::string command;
};

std::string moment_in_words(const GraphMoment& moment);
std::string none_since_in_words(const TypeAnswer& answer);
std::string hint_in_words(const Hint& hint);

std::string render_finding_text(const Finding& finding, const RenderOptions& options);
std::string render_types_text(std::span<const TypeAnswer> answers, std::span<const Hint> hints,
                              const RenderOptions& options);
std::string render_types_json(std::span<const TypeAnswer> answers);

}  // namespace stepleak::analyzer

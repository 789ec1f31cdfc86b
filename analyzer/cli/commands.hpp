// The commands, and the command line as plain data, so that only main.cpp compiles the parser.
// A new command is a function here and a few lines in main.cpp.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "gate/verdict.hpp"

namespace stepleak::analyzer {

enum ExitCode : std::uint8_t { exit_clean = 0, exit_leak = 1, exit_usage = 2, exit_inconclusive = 3 };

// As they were typed. An option that was left out is empty, or has the default that main.cpp gives it.
struct Arguments {
    std::string dump;
    std::string format;
    std::string output;
    bool everything = false;

    // Which processes and boundaries are read.
    std::string ranks;
    std::string run;
    std::string steps;
    std::string trials;
    std::vector<std::string> symbols;

    // What a verdict depends on.
    std::vector<std::string> max_growth;
    std::vector<std::string> max_unexplained;
    std::vector<std::string> warm_up;
    std::string config;
    std::string baseline;

    // The given options of those two groups, each after a space, for a command that we suggest.
    std::string to_repeat;

    // For `run`, `attach` and `doctor`.
    std::vector<std::string> job;
    std::string folder;
    std::string cuda;
    std::string max_size;
    std::string time;
    std::string duration;
    bool exact = false;
    bool check = false;
    bool quiet = false;
    bool no_run = false;

    // For `why`. `attach` has a pid too.
    std::vector<std::string> subjects;
    std::string pid;
    std::string at;
    std::string since;

    // For `compare`, whose new run is `dump`.
    std::string base;
    std::string max_increase;

    // For `diff`, `export`, `peak`, `snapshot` and `watch`.
    std::string from;
    std::string to;
    std::string top;
    std::string timeout;
    std::string interval;
    std::string metrics;
    bool once = false;

    // These three throw Error for a value that cannot be used.
    [[nodiscard]] Selection selection() const;
    [[nodiscard]] Limits limits_over(Limits limits) const;

    // The configuration with the command line's limits over it, and the baseline. Either may be a pipe, so a
    // command reads them once.
    [[nodiscard]] Policy read_policy(const std::set<Domain>& domains) const;
};

constexpr ExitCode exit_code(Verdict verdict) {
    if (verdict == Verdict::inconclusive) return exit_inconclusive;
    return verdict == Verdict::leak ? exit_leak : exit_clean;
}

// Each returns the exit status. An Error is printed and gives exit_usage.
int run_command(const Arguments& given);
int attach_command(const Arguments& given);
int report_command(const Arguments& given);
int check_command(const Arguments& given);
int diff_command(const Arguments& given);
int why_command(const Arguments& given);
int peak_command(const Arguments& given);
int compare_command(const Arguments& given);
int watch_command(const Arguments& given);
int snapshot_command(const Arguments& given);
int export_command(const Arguments& given);
int lib_command(const Arguments& given);
int pack_command(const Arguments& given);
int doctor_command(const Arguments& given);

}  // namespace stepleak::analyzer

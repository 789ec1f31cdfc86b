#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "gate/verdict.hpp"

namespace stepleak::analyzer {

// The options that every command takes which reads a dump, so that all of them see the same findings.
class AnalysisOptions {
public:
    // Which processes and boundaries are read: --ranks, --run, --steps, --trials and --symbols.
    void add_selection_to(std::vector<Option>& options);

    // Those, and what a verdict depends on.
    void add_to(std::vector<Option>& options);

    // For `run`, which knows the token of its job.
    void choose_run(const std::string& token, bool one_launch);

    // For `snapshot`, to which the process of this file has just answered.
    void note_alive(const std::string& file) { live_files_.insert(file); }

    // Throws Error for a value that cannot be read.
    [[nodiscard]] Selection selection() const;

    // The options that were given, each after a space, for a command that we suggest.
    [[nodiscard]] std::string as_arguments() const;

    // The configuration with the command line's limits over it, and the baseline. They are read at the first
    // call, which knows the domains of that dump or only the built-in ones. Throws Error if any cannot be
    // used.
    const Policy& policy(const Dump* dump = nullptr) const;

    // With the command line's limits over it. Throws Error.
    [[nodiscard]] Limits limits_over(Limits limits) const;

    [[nodiscard]] Report analyze(const Dump& dump) const { return judge(dump, policy(&dump)); }

private:
    mutable std::shared_ptr<const Policy> policy_;
    std::string config_;
    std::string baseline_;
    std::vector<std::string> max_growth_;
    std::vector<std::string> max_unexplained_;
    std::vector<std::string> warm_up_;
    std::vector<std::string> symbols_;
    std::set<std::string> live_files_;
    std::string ranks_;
    std::string run_;
    std::string steps_;
    std::string trials_;
    bool one_launch_ = false;
};

int exit_code(Verdict verdict);

}  // namespace stepleak::analyzer

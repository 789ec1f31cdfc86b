// Runs a command under the shim for a short while, and watches from outside which of its processes load it.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "run/dump.hpp"

namespace stepleak::analyzer {

// A program that ran without the shim.
struct Stray {
    std::string path;
    bool lost_preload = false;
};

struct TestRun {
    std::optional<int> status;  // As a shell gives it. None if the command had to be stopped.
    double seconds = 0;
    std::string last_output;  // The last line that it printed.
    std::vector<Stray> strays;
    std::optional<Dump> recording;  // If it can be read. Its files last until the folder is removed.

    [[nodiscard]] std::span<const Member> members() const {
        return recording ? std::span(recording->members()) : std::span<const Member>{};
    }
};

// A private temporary folder, removed with all in it.
class Scratch {
public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    std::string path_;
};

// Stops the command, and all that it started, after a few steps or at the time limit. Throws Error.
TestRun test_run(const std::vector<std::string>& command, const std::string& preload, const Scratch& scratch,
                 std::chrono::duration<double> limit);

}  // namespace stepleak::analyzer

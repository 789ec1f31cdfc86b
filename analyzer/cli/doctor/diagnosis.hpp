// What `stepleak doctor` finds out, and the checks that add to it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/doctor/test_run.hpp"
#include "output/screen.hpp"

namespace stepleak::analyzer {

enum class Health : std::uint8_t {
    fine,
    limited,  // Worth knowing, but a leak can still be found.
    broken,   // Memory goes unrecorded.
};

struct Observation {
    Health health{};
    std::string topic;
    std::string text;
    std::string remedy;

    bool operator==(const Observation&) const = default;
};

// Each thing is said once, however many processes it is true of.
class Diagnosis {
public:
    void add(Health health, std::string topic, std::string text, std::string remedy = "");

    [[nodiscard]] std::size_t problem_count() const;
    [[nodiscard]] std::string text(Terminal terminal) const;

private:
    std::vector<Observation> observations_;
};

// machine.cpp: what can be said without a job.

// Whether a dump can be written there. Leaves nothing behind.
void examine_folder(const std::string& folder, Diagnosis& diagnosis);

// Asks the driver only for its version, which does not start CUDA.
void examine_gpu(Diagnosis& diagnosis);

// The value of LD_PRELOAD in the user's shell.
void examine_preload(std::string_view list, Diagnosis& diagnosis);

// program.cpp: what a program's file says about whether the shim can be loaded into it.

// Where execvp would find it. Empty if there is none.
std::string find_program(const std::string& name);

// True if it has said why the shim is not loaded there. A script stands for its interpreter.
bool examine_program(const std::string& path, Diagnosis& diagnosis);

// False if a test run would teach nothing or reach too far: the command is missing, gains privileges or
// starts its job somewhere else.
bool examine_command(std::span<const std::string> command, Diagnosis& diagnosis);

// recording.cpp: what a test run shows.

// Which processes of a test run were recorded, and how well.
void examine_recording(const TestRun& run, Diagnosis& diagnosis);

// For a run of `python3` that only shows whether that interpreter is understood.
void examine_default_python(const TestRun& run, Diagnosis& diagnosis);

}  // namespace stepleak::analyzer

#pragma once

#include "cli/doctor/diagnosis.hpp"
#include "cli/doctor/test_run.hpp"

namespace stepleak::analyzer {

// Which processes of a test run were recorded, and how well.
void examine_recording(const TestRun& run, Diagnosis& diagnosis);

// For a run of `python3` that only shows whether that interpreter is understood.
void examine_default_python(const TestRun& run, Diagnosis& diagnosis);

}  // namespace stepleak::analyzer

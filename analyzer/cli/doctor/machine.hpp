// What can be said without a job.
#pragma once

#include <string>
#include <string_view>

#include "cli/doctor/diagnosis.hpp"

namespace stepleak::analyzer {

// Whether a dump can be written there. Leaves nothing behind.
void examine_folder(const std::string& folder, Diagnosis& diagnosis);

// Asks the driver only for its version, which does not start CUDA.
void examine_gpu(Diagnosis& diagnosis);

// The value of LD_PRELOAD in the user's shell.
void examine_preload(std::string_view list, Diagnosis& diagnosis);

}  // namespace stepleak::analyzer

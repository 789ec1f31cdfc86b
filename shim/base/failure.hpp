// Giving up without harming the job.
#pragma once

#include <string_view>

namespace stepleak::shim {

// Notes which file standard error is, so that no message lands in one that the job opens in its place.
void remember_standard_error();

// Prints one line to standard error, and raises no signal if that fails.
void warn(std::string_view message);

// Turns tracking off for good and says why, once: on standard error, and through the witness.
void stop_tracking(std::string_view cause_and_remedy);
void stop_for_lack_of_memory();

using FailureWitness = void (*)(std::string_view cause_and_remedy);
void set_failure_witness(FailureWitness witness);

}  // namespace stepleak::shim

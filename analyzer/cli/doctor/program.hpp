// What a program's file says about whether the shim can be loaded into it.
#pragma once

#include <span>
#include <string>

#include "cli/doctor/diagnosis.hpp"

namespace stepleak::analyzer {

// Where execvp would find it. Empty if there is none.
std::string find_program(const std::string& name);

// True if it has said why the shim is not loaded there. A script stands for its interpreter.
bool examine_program(const std::string& path, Diagnosis& diagnosis);

// False if a test run would teach nothing or reach too far: the command is missing, gains privileges or
// starts its job somewhere else.
bool examine_command(std::span<const std::string> command, Diagnosis& diagnosis);

}  // namespace stepleak::analyzer

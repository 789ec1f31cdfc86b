// When and what a report is of, so that it can be sent to someone else.
#pragma once

#include <string>

#include "findings/report.hpp"

namespace stepleak::analyzer {

// "2027-01-31T09:30:00Z". Empty if it is not known.
std::string start_time(const Report& report);

// As a shell would take it.
std::string command_in_words(const Report& report);

// Those of the packages that its findings' stacks and holders name.
Versions named_versions(const Report& report);

// "torch 2.10.0", or only the name.
std::string package_in_words(const std::string& name, const Versions& versions);

// "2027-01-31 09:30 UTC; python train.py; Python 3.12.1, torch 2.10.0, stepleak 0.1.0"
std::string run_in_words(const Report& report);

std::string_view own_version();

}  // namespace stepleak::analyzer

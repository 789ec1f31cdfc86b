// The accounts of a report in words.
#pragma once

#include <string>
#include <vector>

#include "findings/report.hpp"
#include "output/screen.hpp"

namespace stepleak::analyzer {

std::string_view part_in_words(Part part, Resource resource);

// "rank 2", or "process 4242".
std::string process_in_words(const ProcessSummary& process);

// "6.3 MB per step on GPU 0 (contexts, or other processes)"
std::string drift_in_words(const Drift& drift);

// "Resident memory +1.9 MB per step = live blocks 420 B + pinned free space 1.9 MB + unexplained 2.0 kB.",
// and a line like it for each other resource that grows.
std::vector<std::string> accounts_in_words(const Report& report);

// The failed request, its cause and the next step.
void put_out_of_memory(Screen& screen, const ProcessSummary& process);

// The process whose failed request matters most, or null.
const ProcessSummary* find_failed_process(const Report& report);

// When the first resource runs out. Empty without a leak, or if that is far off.
std::string forecast_in_words(const Report& report);

// The accounts, the forecast and, unless brief, the fullest GPU.
void put_accounts(Screen& screen, const Report& report, bool brief);

}  // namespace stepleak::analyzer

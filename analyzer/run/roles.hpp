#pragma once

#include <vector>

#include "run/run.hpp"
#include "run/selection.hpp"

namespace stepleak::analyzer {

// These only wait for the job. Alone in a dump, they show that the job itself was not recorded.
bool only_launches(const ProcessInfo& info);

// Whether what a program of this name starts may run on another host or in a container.
bool starts_jobs_elsewhere(std::string_view program);
bool only_submits(std::string_view program);  // Those of them that hand a job to a queue.

ProcessName name_of(const Member& member);
bool is_elastic_launcher(const ProcessInfo& info);

// Sets `role`, `rank`, `main` and `complete`. The members are linked, and a parent comes before its children.
void assign_roles(std::vector<Member>& members, const Selection& selection);

// No mask finds the secrets in a program that is given as an argument.
std::vector<std::string> without_programs(std::vector<std::string> command);

}  // namespace stepleak::analyzer

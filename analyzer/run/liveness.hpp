// Whether the processes of a dump still run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "run/run.hpp"

namespace stepleak::analyzer {

struct SystemProcess {
    int pid = 0;
    int parent = 0;
    std::uint64_t start_ticks = 0;
};

// None if it has ended, even if nobody has waited for it yet.
std::optional<SystemProcess> look_up_process(int pid);

// Empty if the file cannot be read.
std::string read_process_file(int pid, const char* name);

// Both are false where this machine cannot tell, as for a process on another host.
bool is_seen_running(const Member& member);
bool is_seen_gone(const Member& member);

// Whether it is this very process, or has started it.
bool is_own_ancestor(const Member& member);

// One on another host is taken to run for as long as the shim could stay silent.
bool is_running(const Member& member);

// The job runs while a main process or a launcher does. A helper that outlives them does not count.
bool is_running(const Run& run);

}  // namespace stepleak::analyzer

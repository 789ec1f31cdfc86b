// What /proc says about a process that is to be attached to.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace stepleak::analyzer {

// Why a process cannot be attached to, with the remedy.
struct Obstacle : Error {
    explicit Obstacle(const std::string& why, bool of_its_program = false)
        : Error(why), is_of_program(of_its_program) {}

    bool is_of_program;  // Those that it starts may be of another kind.
};

std::string proc_path(int pid, std::string_view name);

// A line of its `status`, after the colon. Empty if there is none.
std::string status_of(int pid, std::string_view field);

struct Owner {
    uid_t user = 0;
    gid_t group = 0;
};
Owner owner_of(int pid);

// As it was when the program started.
std::string starting_variable(int pid, std::string_view name);

// The first is its main thread.
std::vector<int> threads_of(int pid);

// Both are empty if they cannot be read.
std::string program_of(int pid);
std::string open_dump_file(int pid, std::string_view likely_link);  // The link in /proc that leads to it.

bool has_shim(int pid);

// For a process that the kernel does not let us trace or read.
Obstacle lack_of_rights(int pid);

// Throws Obstacle for all that can be known without touching it.
void check_for_obstacles(int pid);

}  // namespace stepleak::analyzer

// Looks at other processes from outside. Nothing here reaps one or sends it a signal.
#pragma once

#include <cstdint>
#include <optional>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "dump/children.hpp"

namespace stepleak::shim {

struct ChildState {
    bool exists = false;        // It runs, or is a zombie.
    std::optional<int> status;  // A zombie's, as waitpid() will give it.
};

bool has_any_child();
ChildState peek_at_child(int pid);

// What waitpid() gives where waitid() gives this code and status. None unless the child has ended.
std::optional<int> wait_status_of(int code, int status);

// Of all the children that this process has waited for.
Work work_of_reaped_children();

struct ProcessFacts {
    Text<32> program;
    bool sleeps = false;
    bool is_plain_fork = false;  // It has not called exec.
    Nanoseconds age = 0;
    Work work;
};

std::optional<ProcessFacts> read_facts(const Locked&, int pid);

// Adds those of all its threads, or of the calling thread alone.
void list_children(const Locked&, int pid, Vector<int>& children);
void list_children_of_this_thread(const Locked&, Vector<int>& children);

// The anonymous and swapped memory of a process and its descendants, without those that record themselves.
std::int64_t unrecorded_memory(const Locked&, int pid);

// The memory that would be freed if it ended, or 0. The kernel walks all its pages: do not hold the lock.
std::int64_t private_memory(int pid);

}  // namespace stepleak::shim

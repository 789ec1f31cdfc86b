// What the hooks tell the table of this process's children. The caller holds neither guard.
#pragma once

#include <string_view>

#include "base/system.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

// Where and when a child is about to be started.
struct Birth {
    SiteId site = SiteId::none;
    Nanoseconds time = 0;
};

Birth prepare_birth();
void note_child(const Birth& birth, int pid, std::string_view program);

// For a child of vfork, which enters itself in its parent's table. It does nothing in any other process.
void note_exec(const char* program);

// The child has been reaped.
void note_end(int pid, int status);

// The C library starts and reaps the shells of popen() and system() past the hooks, and tells no pid.
void note_piped_shell(const Birth& birth);
void note_end_of_piped_shell(int status);
void note_end_of_shell(Nanoseconds started_at, int status);

// This process is about to send SIGKILL to that one.
void note_kill(int pid);

}  // namespace stepleak::shim

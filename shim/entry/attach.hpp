// Starts and ends a recording in a process that is already running.
#pragma once

#include "recorder/recorder.hpp"

namespace stepleak::shim {

extern const Source attach_source;  // NOLINT(bugprone-dynamic-static-initializers): it is constinit.

// Around a fork, whose child must not find the imports half changed or the loader's list locked.
void pause_attaching();
void resume_attaching();
void resume_attaching_in_child();

}  // namespace stepleak::shim

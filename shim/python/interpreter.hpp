// Finds the job's interpreter and follows it from start-up to shutdown.
#pragma once

#include "base/guards.hpp"

namespace stepleak::shim {

// Call it at start-up, without the lock. It records a problem if the version is not supported.
void find_interpreter();

// Of a supported interpreter in this process; 0 if there is none.
int python_minor_version();

// Gets in once the interpreter has a thread. Hooks call it until then, without the lock.
void poll_interpreter_start(const Inside&);

// True from the job's first line until the interpreter shuts down.
bool is_python_running();
bool holds_gil();
// In a program of another kind, which may go on after its interpreter has ended.
bool is_python_embedded();

// Runs `work` on the interpreter's main thread, with the GIL, between two bytecodes. False if it cannot.
bool call_when_python_is_idle(int (*work)(void*));

// No frame is read after this, since shutdown frees the states of threads that may still be running.
void stop_reading_python();

}  // namespace stepleak::shim

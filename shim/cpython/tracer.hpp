// Has the interpreter call a C function at each line, call and return, in all threads. `sys.gettrace()` does
// not show it, and the job's own tracer always wins. The caller holds the GIL, and neither guard.
#pragma once

#include <cstdint>

#include "cpython/interpreter.hpp"

namespace stepleak::shim {

// The values of PyTrace_CALL and so on.
enum class TraceEvent : std::int32_t { call, exception, line, leave };  // NOLINT(performance-enum-size)

using Tracer = int (*)(Address object, Address frame, TraceEvent event, Address result);

// Call it at start-up.
void find_tracing_functions();

// False if any thread has a tracer already, such as a debugger's or coverage's.
bool install_tracer(Tracer tracer);
void remove_tracer(Tracer tracer);
bool has_tracer(Tracer tracer);  // On this thread.

}  // namespace stepleak::shim

// All that depends on the processor. Each has a header and a source file here. They define the same names,
// which x86_64.hpp explains.
#pragma once

#include "arch/words.hpp"

#ifdef __aarch64__
#include "arch/aarch64.hpp"
#else
#include "arch/x86_64.hpp"
#endif

namespace stepleak::shim {

long raw_system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);

// Calls work(context) with the stack pointer at `top`.
extern "C" [[gnu::visibility("hidden")]] void stepleak_call_on_stack(void* context, void (*work)(void*),
                                                                     void* top);

}  // namespace stepleak::shim

// Asks libunwind how to step out of the function at a return address.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "stacks/modules.hpp"

namespace stepleak::shim {

// Where the caller's stack pointer is. The return address lies just below it.
enum class RuleKind : std::uint8_t {
    outermost,       // Or no unwind table, a signal frame, or a rule of another form.
    above_sp,        // sp + offset
    above_bp,        // bp + offset
    stored_near_bp,  // *(bp + offset), with the caller's bp at *bp: a function that realigns its stack.
};

struct UnwindRule {
    RuleKind kind = RuleKind::outermost;
    std::int32_t offset = 0;
    std::int32_t saved_bp_offset = 0;  // From the caller's stack pointer; 0 if bp is unchanged.
};

// Loads a private copy of libunwind. Call it once, before the job has threads of its own.
bool load_libunwind();

UnwindRule derive_unwind_rule(const Locked&, const Module& module, std::uintptr_t return_address);

}  // namespace stepleak::shim

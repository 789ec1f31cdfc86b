#include "arch/cpu.hpp"

// Debuggers unwind through it by rbp.
__asm__(R"(
    .pushsection .text
    .globl stepleak_call_on_stack
    .hidden stepleak_call_on_stack
    .type stepleak_call_on_stack, @function
stepleak_call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size stepleak_call_on_stack, . - stepleak_call_on_stack
    .popsection
)");

namespace stepleak::shim {

long raw_system_call(long number, long a, long b, long c, long d, long e, long f) {
    long result = 0;
    __asm__ volatile("mov %5, %%r10; mov %6, %%r8; mov %7, %%r9; syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "g"(d), "g"(e), "g"(f)
                     : "rcx", "r8", "r9", "r10", "r11", "memory");
    return result;
}

}  // namespace stepleak::shim

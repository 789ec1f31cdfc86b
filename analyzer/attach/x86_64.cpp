#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "attach/machine.hpp"

// The area has 1 MiB: the Call, the processor's other registers from 64 KiB on, and the stack. Nothing here
// uses AMX's tiles, so those are left out. The stub is entered with the place to go on at on top of the
// stack, which is below the thread's red zone.
__asm__(R"(
    .pushsection .rodata
    .globl stepleak_stub, stepleak_stub_end
stepleak_stub:
    pushfq; cld
    push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11
    push %rbx; push %rbp
    push $0; push $0; push $0; push $0
    mov %rsp, %rbp
    push $-1
    mov $14, %eax; xor %edi, %edi; mov %rsp, %rsi; lea 24(%rbp), %rdx; mov $8, %r10d
    syscall  # rt_sigprocmask
    mov $9, %eax; xor %edi, %edi; mov $0x100000, %esi; mov $3, %edx; mov $0x22, %r10d
    mov $-1, %r8; xor %r9d, %r9d
    syscall  # mmap
    mov %rax, %rbx
    test %rax, %rax; js 5f
    cmpq $0, (%rbx); je 4f

    lea 0x100000(%rbx), %rsp
    mov $0x800ff, %eax; xor %edx, %edx; xsave64 0x10000(%rbx)
    call *56(%rbx)
    push %rax; mov (%rax), %eax; push %rax
    mov 8(%rbx), %rdi; mov 16(%rbx), %esi; call *(%rbx)
    test %rax, %rax; jz 1f
    mov %rax, %rdi; mov 32(%rbx), %rsi; call *24(%rbx)
    test %rax, %rax; jz 1f
    mov 40(%rbx), %rdi; call *%rax
    mov %rax, 8(%rbp); jmp 2f
1:  cmpq $0, 48(%rbx); je 2f
    call *48(%rbx)
    mov %rax, 16(%rbp)
2:  pop %rcx; pop %rax; mov %ecx, (%rax)
    mov $0x800ff, %eax; xor %edx, %edx; xrstor64 0x10000(%rbx)

4:  mov %rbp, %rsp
    mov $11, %eax; mov %rbx, %rdi; mov $0x100000, %esi
    syscall  # munmap
5:  movq $1, (%rbp)
    push $250000000; push $0
    mov $271, %eax; xor %edi, %edi; xor %esi, %esi; mov %rsp, %rdx; xor %r10d, %r10d
    syscall  # ppoll
    mov $14, %eax; mov $2, %edi; lea 24(%rbp), %rsi; xor %edx, %edx; mov $8, %r10d
    syscall  # rt_sigprocmask
    lea 32(%rbp), %rsp
    pop %rbp; pop %rbx
    pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax
    popfq
    ret $128
stepleak_stub_end:
    .popsection
)");

namespace stepleak::analyzer {
namespace {

constexpr std::size_t red_zone = 128;
constexpr std::size_t stack_of_stub = 256;
constexpr std::size_t size_of_syscall = 2;

}  // namespace

std::uint16_t own_machine() { return EM_X86_64; }

std::string_view own_machine_name() { return "x86-64"; }

Address Registers::instruction() const { return values_.rip; }

bool Registers::restart_interrupted_call(const Tracee& tracee) {
    const auto number = static_cast<long>(values_.orig_rax);
    if (number >= 0 && number != SYS_close && result() == -EINTR) values_.rax = restart_unless_handled;
    if (number < 0 || !asks_for_restart(result())) return true;
    call_ = SystemCall{number, {values_.rdi, values_.rsi, values_.rdx, values_.r10, values_.r8, values_.r9}};
    return store(tracee.thread);
}

std::int64_t Registers::result() const { return static_cast<std::int64_t>(values_.rax); }

Address Registers::stub_locals() const { return values_.rbp; }

std::optional<Registers::Detour> Registers::detour_to(int /*thread*/, Address stub) const {
    Detour detour{*this, *this, 0, std::vector<std::uint8_t>(stack_of_stub)};
    user_regs_struct& values = detour.registers.values_;
    Address go_on_at = values.rip;
    if (call_) {
        values.rax = result() == restart_from_block ? SYS_restart_syscall : values.orig_rax;
        go_on_at -= size_of_syscall;
    }
    std::memcpy(&detour.bytes[stack_of_stub - sizeof go_on_at], &go_on_at, sizeof go_on_at);
    detour.place = values.rsp - red_zone - stack_of_stub;
    values.rsp -= red_zone + sizeof(Address);
    values.rip = stub;
    values.orig_rax = -1;
    return detour;
}

void Registers::put_back(const Tracee& tracee, const Registers& /*in_stub*/, Address /*stub*/,
                         std::uint64_t signal_mask) const {
    if (::ptrace(PTRACE_SETSIGMASK, tracee.thread, sizeof signal_mask, &signal_mask) == 0)
        static_cast<void>(store(tracee.thread));
}

}  // namespace stepleak::analyzer

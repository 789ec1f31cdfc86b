// All that depends on the processor. This is x86-64.
#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>

namespace stepleak::shim {

using Address = std::uintptr_t;

inline constexpr std::size_t word_size = sizeof(Address);
inline constexpr std::size_t page_size = 4096;
inline constexpr Address highest_user_address = Address{1} << 47;

inline constexpr const char* oldest_glibc_version = "GLIBC_2.2.5";
inline constexpr const char* system_libunwind = "libunwind-x86_64.so.8";

// The relocations that put a symbol's address into a slot: for calls, for taking the address, and in data.
inline constexpr std::uint32_t call_relocation = R_X86_64_JUMP_SLOT;
inline constexpr std::uint32_t address_relocation = R_X86_64_GLOB_DAT;
inline constexpr std::uint32_t word_relocation = R_X86_64_64;

template <typename T>
T load(Address address) {
    return *reinterpret_cast<const T*>(address);
}

// What unwinding needs: the instruction, stack and frame pointers. libunwind numbers them as DWARF does.
struct Registers {
    Address ip;
    Address sp;
    Address bp;
};
enum DwarfRegister : std::uint8_t { dwarf_bp = 6, dwarf_sp = 7, dwarf_ip = 16 };

// The caller's registers. `frame` is __builtin_frame_address(0) of a function that is still running.
inline Registers registers_above(const void* frame) {
    const auto base = reinterpret_cast<Address>(frame);
    return {load<Address>(base + word_size), base + 2 * word_size, load<Address>(base)};
}

// Where a call left its return address, given the caller's stack pointer.
constexpr Address return_address_slot(Address sp) { return sp - word_size; }

// What __builtin_frame_address(0) would give, without making the function set up a frame.
#define STEPLEAK_WOULD_BE_FRAME() (static_cast<const char*>(__builtin_dwarf_cfa()) - 2 * word_size)

// The same number for all sizes between two powers of two. An older processor runs this as bsr, which is
// slower and numbers the classes differently.
inline std::uint64_t size_class_of(std::uint64_t size) {
    __asm__("lzcnt %0, %0" : "+r"(size) : : "cc");
    return size;
}

inline void pause_while_spinning() { __builtin_ia32_pause(); }

long raw_system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);

// Calls work(context) with the stack pointer at `top`.
extern "C" [[gnu::visibility("hidden")]] void stepleak_call_on_stack(void* context, void (*work)(void*),
                                                                     void* top);

// The body of a naked function that jumps to the address in a variable, and leaves all arguments as they are.
#define STEPLEAK_JUMP_THROUGH(variable) __asm__("jmp *" variable "(%rip)")

// Defines dlsym(library, name). It calls answer(library, name, return address), which gives two pointers.
// It returns the first, or if that is null jumps to the second, with the job's return address on the stack.
// clang-format off
#define STEPLEAK_DEFINE_DLSYM(answer)                                               \
    __asm__(".pushsection .text; .globl dlsym; .type dlsym, @function\n"            \
            "dlsym: .cfi_startproc; endbr64\n"                                      \
            "    mov (%rsp), %rdx\n"                                                \
            "    sub $24, %rsp; .cfi_adjust_cfa_offset 24\n"                        \
            "    mov %rdi, (%rsp); mov %rsi, 8(%rsp)\n"                             \
            "    call " #answer "\n"                                                \
            "    mov (%rsp), %rdi; mov 8(%rsp), %rsi\n"                             \
            "    add $24, %rsp; .cfi_adjust_cfa_offset -24\n"                       \
            "    test %rax, %rax; jz 1f; ret\n"                                     \
            "1:  jmp *%rdx\n"                                                       \
            ".cfi_endproc; .size dlsym, . - dlsym; .popsection")
// clang-format on

}  // namespace stepleak::shim

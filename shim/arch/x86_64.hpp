#pragma once

#include <elf.h>

#include <array>

#include "arch/words.hpp"

namespace stepleak::shim {

constexpr std::size_t page_size() { return small_page; }

// The kernel maps nothing above it, unless a program asks for such an address.
inline constexpr Address highest_user_address = Address{1} << 47;

inline constexpr const char* oldest_glibc_version = "GLIBC_2.2.5";
inline constexpr const char* system_libunwind = "libunwind-x86_64.so.8";

// The relocations that put a symbol's address into a slot: for calls, for taking the address, and in data.
inline constexpr std::uint32_t call_relocation = R_X86_64_JUMP_SLOT;
inline constexpr std::uint32_t address_relocation = R_X86_64_GLOB_DAT;
inline constexpr std::uint32_t word_relocation = R_X86_64_64;

// As libunwind numbers them.
enum DwarfRegister : std::uint8_t { dwarf_bp = 6, dwarf_sp = 7, dwarf_ip = 16 };

// What a signal handler returns to: mov $SYS_rt_sigreturn, %rax; syscall
inline constexpr std::array<std::uint8_t, 9> signal_return = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

inline Address return_address_in(Address slot) { return load<Address>(slot); }

// Those of the caller of `frame`, or of any function between that and this one. `frame` is
// __builtin_frame_address(0) of a function that is still running.
inline Registers registers_to_unwind_from(Address frame) {
    return {load<Address>(frame + word_size), frame + 2 * word_size, load<Address>(frame), frame + word_size};
}

// A function on the stack, at its call of the next.
struct ActiveCall {
    Address sp;
    Address return_address;

    static ActiveCall of(const Registers& registers) { return {registers.sp, registers.ip}; }
    [[nodiscard]] Address return_address_slot() const { return sp - word_size; }
};

// The slots in 12 bits with a sign, or else a number that does not unpack to them. The caller's stack pointer
// is `height` words above the register that it is reckoned from.
constexpr std::int64_t pack_slots(SavedSlots slots, std::int64_t /*height*/) { return slots.bp; }
constexpr SavedSlots unpack_slots(std::int64_t packed, std::int64_t /*height*/) { return {-1, packed}; }

// The same number for all sizes between two powers of two. An older processor runs this as bsr, which is
// slower and numbers the classes differently.
inline std::uint64_t size_class_of(std::uint64_t size) {
    __asm__("lzcnt %0, %0" : "+r"(size) : : "cc");
    return size;
}

inline void pause_while_spinning() { __builtin_ia32_pause(); }

// clang-format off
// Defines and exports a function that jumps to the address in a variable, and leaves all arguments as they
// are.
#define STEPLEAK_DEFINE_JUMP(name, variable)                                        \
    __asm__(".pushsection .text; .globl " name "; .type " name ", @function\n"      \
            name ": .cfi_startproc; endbr64\n"                                      \
            "    jmp *" variable "(%rip)\n"                                         \
            ".cfi_endproc; .size " name ", . - " name "; .popsection")

// Defines dlsym(library, name). It calls answer(library, name, return address), which gives two pointers.
// It returns the first, or if that is null jumps to the second, with the job's return address in place.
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

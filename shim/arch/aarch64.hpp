// The hints in the assembly are instructions of later versions, which an older processor passes over: 7 is
// xpaclri, 25 paciasp, 29 autiasp and 34 bti c.
#pragma once

#include <elf.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "arch/words.hpp"

namespace stepleak::shim {

// 4, 16 or 64 KiB. The loader knows it before any hook runs.
inline std::size_t page_size() { return getpagesize(); }

inline constexpr Address highest_user_address = Address{1} << 48;

inline constexpr const char* oldest_glibc_version = "GLIBC_2.17";
inline constexpr const char* system_libunwind = "libunwind-aarch64.so.8";

inline constexpr std::uint32_t call_relocation = R_AARCH64_JUMP_SLOT;
inline constexpr std::uint32_t address_relocation = R_AARCH64_GLOB_DAT;
inline constexpr std::uint32_t word_relocation = R_AARCH64_ABS64;

enum DwarfRegister : std::uint8_t { dwarf_bp = 29, dwarf_sp = 31, dwarf_ip = 32 };

// mov x8, #SYS_rt_sigreturn; svc #0
inline constexpr std::array<std::uint8_t, 8> signal_return = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};

// Pointer authentication puts a signature into the upper bits. Only the processor knows how many those are.
inline Address return_address_in(Address slot) {
    register auto address __asm__("x30") = load<Address>(slot);
    __asm__("hint #7" : "+r"(address));
    return address;
}

// A frame's address does not tell its size, and so not its caller's stack pointer.
[[gnu::always_inline]] inline Registers registers_to_unwind_from(Address /*frame*/) {
    Registers own{};
    __asm__ volatile("adr %0, . + 4; mov %1, sp" : "=r"(own.ip), "=r"(own.sp) : : "x30");
    own.bp = reinterpret_cast<Address>(__builtin_frame_address(0));
    own.ip_slot = own.sp;
    return own;
}

struct ActiveCall {
    Address sp;
    Address return_address;
    Address slot;

    static ActiveCall of(const Registers& registers) {
        return {registers.sp, registers.ip, registers.ip_slot};
    }
    [[nodiscard]] Address return_address_slot() const { return slot; }
};

// A function saves the two registers side by side, near the top of its frame or near the bottom. So the
// number has the distance from the nearer end, which is negative for the top, and a bit for the frame
// pointer.
constexpr std::int64_t pack_slots(SavedSlots slots, std::int64_t height) {
    const std::int64_t from_bottom = height + slots.ip;
    return (from_bottom < -slots.ip ? from_bottom : slots.ip) * 2 + (slots.bp != 0 ? 1 : 0);
}
constexpr SavedSlots unpack_slots(std::int64_t packed, std::int64_t height) {
    const std::int64_t ip = (packed >> 1) - (packed < 0 ? 0 : height);
    return {ip, (packed & 1) != 0 ? ip - 1 : 0};
}

inline std::uint64_t size_class_of(std::uint64_t size) { return std::countl_zero(size); }

// Most processors spend no time on `yield`.
inline void pause_while_spinning() { __asm__ volatile("isb"); }

// A protected function may be entered by a jump only through x16 or x17.
// clang-format off
#define STEPLEAK_DEFINE_JUMP(name, variable)                                        \
    __asm__(".pushsection .text; .balign 4\n"                                       \
            ".globl " name "; .type " name ", %function\n"                          \
            name ": .cfi_startproc; hint #34\n"                                     \
            "    adrp x16, " variable "; ldr x16, [x16, :lo12:" variable "]\n"      \
            "    br x16\n"                                                          \
            ".cfi_endproc; .size " name ", . - " name "; .popsection")

#define STEPLEAK_DEFINE_DLSYM(answer)                                               \
    __asm__(".pushsection .text; .balign 4; .globl dlsym; .type dlsym, %function\n" \
            "dlsym: .cfi_startproc; hint #34\n"                                     \
            "    mov x2, x30\n"                                                     \
            "    hint #25; .cfi_window_save\n"                                      \
            "    stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32\n"               \
            "    .cfi_offset x29, -32; .cfi_offset x30, -24\n"                      \
            "    mov x29, sp; stp x0, x1, [sp, #16]\n"                              \
            "    bl " #answer "\n"                                                  \
            "    mov x16, x1; ldp x2, x1, [sp, #16]\n"                              \
            "    ldp x29, x30, [sp], #32; .cfi_def_cfa_offset 0\n"                  \
            "    .cfi_restore x29; .cfi_restore x30\n"                              \
            "    hint #29; .cfi_window_save\n"                                      \
            "    cbz x0, 1f; ret\n"                                                 \
            "1:  mov x0, x2; br x16\n"                                              \
            ".cfi_endproc; .size dlsym, . - dlsym; .popsection")
// clang-format on

}  // namespace stepleak::shim

// Three things differ from x86-64. The kernel rewinds an interrupted call before it stops the thread, and
// then tells neither how the call would restart nor the first argument of one that has failed. No instruction
// jumps without a register to spare. And each system call clears the upper parts of the SVE registers.
//
// So the tracer has the call start again, to see its end. It saves the thread in a signal frame, from which
// the stub can return with rt_sigreturn.
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "attach/machine.hpp"

// The area has 1 MiB: the Call, and the stack. The stub is entered with the stack pointer at a Frame, which
// it keeps in x19, and has the area in x20.
__asm__(R"(
    .pushsection .rodata
    .balign 4
    .globl stepleak_stub, stepleak_stub_end
    .set .Llocals, 0; .set .Lall_signals, 32; .set .Lwait, 40; .set .Lcall_goes_on, 56
    .set .Lmask, 168; .set .Lx0, 312; .set .Lx7, 368; .set .Lfpsr, 600; .set .Lv0, 608
stepleak_stub:
    mov x19, sp
    mov x0, #0; add x1, x19, #.Lall_signals; add x2, x19, #.Lmask; mov x3, #8
    mov x8, #135; svc #0  // rt_sigprocmask
    ldr x0, [x19, #.Lmask]; str x0, [x19, #.Llocals + 24]
    mov x0, #0; mov x1, #0x100000; mov x2, #3; mov x3, #0x22; mov x4, #-1; mov x5, #0
    mov x8, #222; svc #0  // mmap
    mov x20, x0
    tbnz x0, #63, 5f
    ldr x0, [x20]; cbz x0, 4f

    add sp, x20, #0x100, lsl #12
    mov x29, #0
    ldr x0, [x20, #56]; blr x0
    mov x21, x0; ldr w22, [x0]
    ldp x2, x0, [x20]; ldr x1, [x20, #16]; blr x2
    cbz x0, 1f
    ldp x2, x1, [x20, #24]; blr x2
    cbz x0, 1f
    mov x1, x0; ldr x0, [x20, #40]; blr x1
    str x0, [x19, #.Llocals + 8]; b 2f
1:  ldr x0, [x20, #48]; cbz x0, 2f
    blr x0
    str x0, [x19, #.Llocals + 16]
2:  str w22, [x21]
    add x0, x19, #.Lv0
    ld1 {v0.2d-v3.2d}, [x0], #64; ld1 {v4.2d-v7.2d}, [x0], #64
    ld1 {v8.2d-v11.2d}, [x0], #64; ld1 {v12.2d-v15.2d}, [x0], #64
    ld1 {v16.2d-v19.2d}, [x0], #64; ld1 {v20.2d-v23.2d}, [x0], #64
    ld1 {v24.2d-v27.2d}, [x0], #64; ld1 {v28.2d-v31.2d}, [x0]
    ldr w0, [x19, #.Lfpsr]; msr fpsr, x0
    ldr w0, [x19, #.Lfpsr + 4]; msr fpcr, x0

4:  mov sp, x19
    mov x0, x20; mov x1, #0x100000
    mov x8, #215; svc #0  // munmap
5:  mov x0, #1; stlr x0, [x19]
    mov x0, #0; mov x1, #0; add x2, x19, #.Lwait; mov x3, #0
    mov x8, #73; svc #0  // ppoll
stepleak_stub_waited:
    ldr x0, [x19, #.Lx0]; ldr x7, [x19, #.Lx7]
    mov x8, #172; svc #0  // getpid
    // rt_sigreturn would make the kernel forget how much of a sleep is left, so that goes on here.
    ldr x0, [x19, #.Lcall_goes_on]; cbz x0, 6f
    mov x0, #2; add x1, x19, #.Lmask; mov x2, #0; mov x3, #8
    mov x8, #135; svc #0  // rt_sigprocmask
    mov x8, #128; svc #0  // restart_syscall
    str x0, [x19, #.Lx0]
6:  mov x8, #139; svc #0  // rt_sigreturn
stepleak_stub_end:
    .popsection
)");

extern "C" [[gnu::visibility("hidden")]] const std::uint8_t stepleak_stub_waited[];

namespace stepleak::analyzer {
namespace {

constexpr std::uint32_t svc = 0xd4000001;
constexpr std::uint64_t branch_type = 3 << 10;  // In the processor's state, after an indirect branch.

// The kernel's rt_sigframe. It does not read the siginfo at its start, so the stub's variables are there.
struct Frame {
    StubLocals locals{};
    std::uint64_t all_signals = ~std::uint64_t{0};
    timespec wait{0, 250'000'000};
    std::uint64_t call_goes_on = 0;
    std::array<std::uint64_t, 8> rest_of_siginfo{};
    ucontext_t context{};
};
static_assert(offsetof(Frame, all_signals) == 32 && offsetof(Frame, wait) == 40 &&
              offsetof(Frame, call_goes_on) == 56 && offsetof(Frame, context.uc_sigmask) == 168 &&
              offsetof(Frame, context.uc_mcontext.regs) == 312 &&
              offsetof(Frame, context.uc_mcontext.__reserved) + offsetof(fpsimd_context, fpsr) == 600);

using Bytes = std::vector<std::uint8_t>;

template <typename T>
void append(Bytes& bytes, const T& value) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(&value);
    bytes.insert(bytes.end(), start, start + sizeof value);
}

// Zeros where the processor or the kernel lacks that set.
template <typename T>
T read_register_set(int thread, int set) {
    T value{};
    iovec place{&value, sizeof value};
    ::ptrace(PTRACE_GETREGSET, thread, set, &place);
    return value;
}

// As ptrace gives SVE's registers, and SME's. There is room for as many as a Frame holds.
struct ScalableRegisters {
    std::uint32_t size;
    std::uint32_t max_size;
    std::uint16_t vector_bytes;
    std::uint16_t max_vector_bytes;
    std::uint16_t flags;
    std::uint16_t reserved;
    std::array<std::uint8_t, 3520> values;

    [[nodiscard]] bool are_live() const { return (flags & 1) != 0; }
};

// A frame would need more to restore streaming mode, a matrix or a guarded control stack.
bool has_rare_state(int thread) {
    constexpr int streaming_vectors = 0x40b;
    constexpr int matrix = 0x40c;
    constexpr int guarded_stack = 0x410;
    return read_register_set<ScalableRegisters>(thread, streaming_vectors).are_live() ||
           read_register_set<ScalableRegisters>(thread, matrix).size > offsetof(ScalableRegisters, values) ||
           (read_register_set<std::array<std::uint64_t, 3>>(thread, guarded_stack)[0] & 1) != 0;
}

// The records that follow the general registers in a Frame.
std::optional<Bytes> save_vectors(int thread) {
    if (has_rare_state(thread)) return std::nullopt;
    Bytes records;
    const auto plain = read_register_set<user_fpsimd_struct>(thread, NT_PRFPREG);
    fpsimd_context record{{FPSIMD_MAGIC, sizeof record}, plain.fpsr, plain.fpcr, {}};
    std::ranges::copy(plain.vregs, record.vregs);
    append(records, record);
    if (const auto sve = read_register_set<ScalableRegisters>(thread, NT_ARM_SVE); sve.are_live()) {
        const std::uint32_t size = (SVE_SIG_REGS_SIZE(sve.vector_bytes / 16) + 15) & ~15U;
        if (size > sve.values.size()) return std::nullopt;
        sve_context header{};
        header.head = {SVE_MAGIC, static_cast<std::uint32_t>(sizeof header + size)};
        header.vl = sve.vector_bytes;
        append(records, header);
        records.insert(records.end(), sve.values.begin(), sve.values.begin() + size);
    }
    append(records, std::array<std::uint64_t, 2>{});
    return records;
}

bool is_system_call_at(int thread, Address code) {
    const auto word = static_cast<std::uint64_t>(::ptrace(PTRACE_PEEKTEXT, thread, code & ~Address{7}, 0));
    return static_cast<std::uint32_t>(word >> code % 8 * 8) == svc;
}

SystemCall call_in(const user_regs_struct& values) {
    SystemCall call{static_cast<long>(values.regs[8])};
    std::copy_n(values.regs, call.arguments.size(), call.arguments.begin());
    return call;
}

bool differ_in_first_argument_at_most(const SystemCall& one, const SystemCall& other) {
    return one.number == other.number &&
           std::equal(one.arguments.begin() + 1, one.arguments.end(), other.arguments.begin() + 1);
}

}  // namespace

std::uint16_t own_machine() { return EM_AARCH64; }

std::string_view own_machine_name() { return "aarch64"; }

Address Registers::instruction() const { return values_.pc; }

// With a call, it leaves the thread and these registers at the call's end.
bool Registers::restart_interrupted_call(const Tracee& tracee) {
    const std::optional<SystemCall>& before = tracee.call_before_stop;
    if (result() == -EINTR && is_system_call_at(tracee.thread, values_.pc - sizeof svc) && before &&
        before->number != SYS_close && differ_in_first_argument_at_most(*before, call_in(values_))) {
        values_.regs[0] = before->arguments[0];
        values_.pc -= sizeof svc;
        if (!store(tracee.thread)) return false;
    }
    const SystemCall call = call_in(values_);
    if (!is_system_call_at(tracee.thread, values_.pc) || !only_waits(call)) return true;

    const std::uint64_t x7 = values_.regs[7];  // The kernel hides it at such stops.
    if (!tracee.step() || ::ptrace(PTRACE_INTERRUPT, tracee.thread, 0, 0) != 0 || !tracee.step() ||
        !load(tracee.thread))
        return false;
    values_.regs[7] = x7;
    if (result() == -EINTR) values_.regs[0] = restart_unless_handled;
    if (!asks_for_restart(result())) return false;
    call_ = call;
    return store(tracee.thread);
}

std::int64_t Registers::result() const { return static_cast<std::int64_t>(values_.regs[0]); }

Address Registers::stub_locals() const { return values_.regs[19]; }

std::optional<Registers::Detour> Registers::detour_to(int thread, Address stub) const {
    const std::optional vectors = save_vectors(thread);
    if (!vectors) return std::nullopt;
    Detour detour{*this, *this, 0, {}};
    Frame frame;
    user_regs_struct& rewound = detour.way_back.values_;
    if (call_) {
        rewound.regs[0] = call_->arguments[0];
        rewound.pc -= sizeof svc;
        frame.call_goes_on = result() == restart_from_block ? 1 : 0;
    }
    mcontext_t& saved = frame.context.uc_mcontext;
    std::ranges::copy(rewound.regs, saved.regs);
    saved.sp = values_.sp;
    saved.pc = frame.call_goes_on != 0 ? values_.pc : rewound.pc;
    saved.pstate = values_.pstate;
    frame.context.uc_stack.ss_flags = -1;  // The kernel then leaves the stack for signals as it is.
    append(detour.bytes, frame);
    detour.bytes.resize(offsetof(Frame, context.uc_mcontext.__reserved));
    detour.bytes.insert(detour.bytes.end(), vectors->begin(), vectors->end());

    user_regs_struct& values = detour.registers.values_;
    detour.place = values.sp = (values_.sp - detour.bytes.size()) & ~Address{15};
    values.pc = stub;
    values.pstate &= ~branch_type;
    values.regs[0] = 0;
    return detour;
}

// The stub's getpid has the first argument of the interrupted call. So at its end, the kernel can restart
// that one in its place. Any other thread returns by itself.
void Registers::put_back(const Tracee& tracee, const Registers& in_stub, Address stub,
                         std::uint64_t signal_mask) const {
    Registers waited = in_stub;
    waited.values_.pc = stub + (stepleak_stub_waited - stub_code().data());
    if (in_stub.instruction() > waited.instruction() || !waited.store(tracee.thread) || !call_) return;
    if (tracee.step() && tracee.step() &&
        ::ptrace(PTRACE_SETSIGMASK, tracee.thread, sizeof signal_mask, &signal_mask) == 0)
        static_cast<void>(store(tracee.thread));
}

}  // namespace stepleak::analyzer

// All of attaching that depends on the processor: a stopped thread's registers, and the code that it is made
// to run.
//
// That code, the *stub*, saves the thread's state, blocks all signals and maps an area with a stack of its
// own. If it finds a Call there, it loads the shim and calls its entry. Then it waits briefly for the tracer
// to put the thread back, and else does that itself. So the job goes on at whatever moment the tracer is
// killed.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace stepleak::analyzer {

using Address = std::uint64_t;

// At the start of the stub's area. It has room for a few pages of arguments.
struct Call {
    Address open;  // dlopen. It is written last, since the stub goes by it.
    Address library;
    Address flags;
    Address find;  // dlsym
    Address entry_name;
    Address request;
    Address describe_error;  // dlerror, or 0.
    Address locate_errno;
};

// What the stub keeps on the thread's stack.
struct StubLocals {
    std::uint64_t is_done;
    std::uint64_t answer;
    Address error_text;
    std::uint64_t signal_mask;  // The thread's own.
};

std::span<const std::uint8_t> stub_code();

// As ELF names it.
std::uint16_t own_machine();

struct SystemCall {
    long number = 0;
    std::array<std::uint64_t, 6> arguments{};
};

// Of a stopped thread. Each function that talks to the kernel is false if the thread is gone.
class Registers {
public:
    [[nodiscard]] bool load(int thread);
    [[nodiscard]] bool store(int thread) const;

    [[nodiscard]] Address instruction() const;

    // The call that the stop has interrupted. A few calls would then fail with EINTR, and this has them
    // restart like the rest, unless a signal's handler runs.
    std::optional<SystemCall> restart_interrupted_call();

    // Within the stub, at the end of a system call.
    [[nodiscard]] std::int64_t result() const;
    [[nodiscard]] Address stub_locals() const;

    // The registers with which the thread enters the stub, and what must then lie on its stack.
    struct Detour;
    [[nodiscard]] Detour detour_to(Address stub) const;

private:
    user_regs_struct values_{};
};

struct Registers::Detour {
    Registers registers;
    Address place = 0;
    std::array<std::uint64_t, 32> words{};
};

}  // namespace stepleak::analyzer

// All of attaching that depends on the processor: a stopped thread's registers, and the code that it is made
// to run.
//
// That code, the *stub*, saves the thread's state, blocks all signals and maps an area with a stack of its
// own. If it finds a Call there, it loads the shim and calls its entry. Then it waits briefly for the tracer
// to put the thread back, and else does that itself. So the job goes on at whatever moment the tracer is
// killed.
#pragma once

#include <sys/user.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "attach/system_call.hpp"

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

// As ELF names it, and as people do.
std::uint16_t own_machine();
std::string_view own_machine_name();

// A thread that has just been interrupted.
struct Tracee {
    int thread;
    std::optional<SystemCall> call_before_stop;
    // Runs it to the next start or end of a system call. False if it has stopped for another reason.
    std::function<bool()> step;
};

// Of a stopped thread. Each function that talks to the kernel is false if the thread is gone.
class Registers {
public:
    [[nodiscard]] bool load(int thread);
    [[nodiscard]] bool store(int thread) const;

    [[nodiscard]] Address instruction() const;

    // A few calls would fail with EINTR after the stop. This has them restart like the rest, unless a
    // signal's handler runs. False if the thread must be let go.
    [[nodiscard]] bool restart_interrupted_call(const Tracee& tracee);
    // What that has found.
    [[nodiscard]] const std::optional<SystemCall>& interrupted_call() const { return call_; }

    // Within the stub, at the end of a system call.
    [[nodiscard]] std::int64_t result() const;
    [[nodiscard]] Address stub_locals() const;

    // Nothing if the thread has state that the stub cannot keep.
    struct Detour;
    [[nodiscard]] std::optional<Detour> detour_to(int thread, Address stub) const;

    // Ends the stub's wait. Once the thread is let go, it goes on with these registers and that mask.
    void put_back(const Tracee& tracee, const Registers& in_stub, Address stub,
                  std::uint64_t signal_mask) const;

private:
    user_regs_struct values_{};
    std::optional<SystemCall> call_;
};

// The registers with which the thread enters the stub, and what must then lie on its stack.
struct Registers::Detour {
    Registers registers;
    Registers way_back;  // If a signal stops it before the stub's first system call.
    Address place = 0;
    std::vector<std::uint8_t> bytes;
};

}  // namespace stepleak::analyzer

#include "attach/machine.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

// The processor's own file defines these.
extern "C" [[gnu::visibility("hidden")]] const std::uint8_t stepleak_stub[], stepleak_stub_end[];

namespace stepleak::analyzer {

std::span<const std::uint8_t> stub_code() { return {stepleak_stub, stepleak_stub_end}; }

bool Registers::load(int thread) {
    iovec place{&values_, sizeof values_};
    return ::ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &place) == 0 && place.iov_len == sizeof values_;
}

bool Registers::store(int thread) const {
    user_regs_struct copy = values_;
    iovec place{&copy, sizeof copy};
    return ::ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &place) == 0;
}

}  // namespace stepleak::analyzer

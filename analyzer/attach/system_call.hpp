// The system call that a thread of the job is in.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace stepleak::analyzer {

struct SystemCall {
    long number = 0;
    std::array<std::uint64_t, 6> arguments{};
};

// The kernel's own results for an interrupted call, which only a tracer sees.
inline constexpr std::int64_t restart_unless_told = -512;
inline constexpr std::int64_t restart_unless_handled = -514;
inline constexpr std::int64_t restart_from_block = -516;

constexpr bool asks_for_restart(std::int64_t result) {
    return result <= restart_unless_told && result >= restart_from_block;
}

// Nothing if the thread is running.
std::optional<SystemCall> call_that_blocks(int pid, int thread);

// Whether a thread that is blocked in this call holds no lock of the allocator's, and loses nothing by a
// stop. A write would return early with a part of its data, and so would a read that waits for all.
bool only_waits(const SystemCall& call);

}  // namespace stepleak::analyzer

// What `stepleak attach` and the shim agree on. docs/attaching.md describes the whole exchange.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stepleak::attach {

inline constexpr const char* library_name = "libstepleak.so";

// Answer(const Request&). A job keeps the first shim that it has loaded, so change the number with Request.
inline constexpr const char* entry_name = "stepleak_attach_1";

// A file in the dump whose name is this and the run's. A process records while that file is locked.
inline constexpr std::string_view lease_prefix = "attached-";

enum class Command : std::uint8_t { attach, let_go };

struct Request {
    Command command{};
    bool exact = false;
    bool has_past = false;  // It ran before the attaching began.
    std::uint64_t max_dump_size = 0;
    std::int64_t limit_per_step = 0;
    std::int64_t limit_per_trial = 0;
    std::int64_t limit_per_second = 0;
    std::array<char, 32> run{};
    std::array<char, 4000> directory{};
};

enum class Answer : std::uint8_t {
    none,  // The shim was not reached.
    done,
    busy,  // Ask again.
    preloaded,
    taken,  // By another `stepleak attach`.
    sanitized,
    stopped,  // It cannot record, or has ended its part in this run.
};

}  // namespace stepleak::attach

// The file in which `stepleak run` says what its job could not: how it ended, or that it recorded nothing.
#pragma once

#include <cstdint>
#include <string>

namespace stepleak::analyzer {

struct RunFile {
    std::string token;
    std::string program;  // Without its arguments, which may hold secrets.
    std::uint64_t wall_clock_ns = 0;
    std::uint64_t monotonic_ns = 0;
    std::uint64_t duration_ns = 0;
    int job_pid = 0;
    int status = 0;
    int signal = 0;
    int stop_signal = 0;  // The SIGTERM or SIGINT that `stepleak run` itself got.
};

// In the name of the calling process. Throws Error.
void write_run_file(const std::string& folder, const RunFile& run);

}  // namespace stepleak::analyzer

// How much of each resource the process may have. A job can change its limits, so they are read again at ever
// longer gaps.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fixed_text.hpp"
#include "base/system.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using format::Gauge;

constexpr std::int64_t unlimited = std::int64_t{1} << 50;

constinit std::array<char, 4096> buffer{};
constinit std::uint64_t snapshots = 0;
constinit std::uint64_t next_reading = 0;
constinit bool has_stepped = false;

std::int64_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    system_call(SYS_prlimit64, 0, resource, nullptr, &limit);
    return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, unlimited));
}

std::int64_t kernel_setting(const char* path) {
    return number_after(read_file(path, buffer), "").value_or(unlimited);
}

void set_limit(Gauge gauge, std::int64_t limit) {
    if (limit < unlimited / 2) set_gauge(gauge, std::max<std::int64_t>(limit, 1));
}

// `ulimit -v` and `-d` count address space, so what is mapped and not resident comes off them.
std::int64_t memory_limit() {
    const std::optional machine = find_memory_limit(buffer);
    const std::string_view status = read_file("/proc/self/status", buffer);
    const auto figure = [&](std::string_view label) { return number_after(status, label).value_or(0); };
    const std::int64_t room =
        std::min(soft_limit(RLIMIT_AS) - figure("VmSize:"), soft_limit(RLIMIT_DATA) - figure("VmData:"));
    return std::min(machine ? machine->bytes : unlimited, figure("RssAnon:") + room);
}

std::int64_t process_limit() {
    const bool is_root = system_call(SYS_getuid) == 0;
    return std::min({is_root ? unlimited : soft_limit(RLIMIT_NPROC),
                     find_task_limit(buffer).value_or(unlimited), kernel_setting("/proc/sys/kernel/pid_max"),
                     kernel_setting("/proc/sys/kernel/threads-max")});
}

void read_ceilings(const Locked& /*locked*/, Boundary boundary) {
    const bool is_first_step = boundary == Boundary::step && !std::exchange(has_stepped, true);
    // A short-lived helper has no use for them.
    if (++snapshots < next_reading && !is_first_step) return;
    next_reading = 8 * snapshots;
    set_limit(Gauge::memory_limit_bytes, memory_limit());
    set_limit(Gauge::descriptor_limit, soft_limit(RLIMIT_NOFILE));
    const std::int64_t processes = process_limit();
    set_limit(Gauge::process_limit, processes);
    // A thread takes two mappings: its stack and the guard.
    set_limit(Gauge::thread_limit, std::min(processes, kernel_setting("/proc/sys/vm/max_map_count") / 2));
}

void start() {
    snapshots = 0;
    next_reading = 2;
    has_stepped = false;
}

}  // namespace

constinit const Source ceiling_source{.start = start, .settle = read_ceilings};

}  // namespace stepleak::shim

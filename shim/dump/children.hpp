// What a file says about the processes that its own has started.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "base/system.hpp"

namespace stepleak::shim {

// Of a process and the children that it has waited for.
struct Work {
    std::int64_t processor_ms = 0;
    std::int64_t page_faults = 0;

    Work operator-(const Work& other) const {
        return {std::max<std::int64_t>(processor_ms - other.processor_ms, 0),
                std::max<std::int64_t>(page_faults - other.page_faults, 0)};
    }
};

// Times are monotonic. A later record with the same pid and start replaces an earlier one.
struct ChildRecord {
    int pid = 0;  // 0 for the shell of system().
    Nanoseconds started_at = 0;
    Nanoseconds seen_at = 0;
    int status_plus_one = 0;
    bool has_file = false;
    bool was_killed_by_parent = false;
    Text<32> program;
    Work work;

    // How well its memory was followed from outside, while it had no file.
    std::uint32_t readings = 0;
    std::uint32_t readings_at_steps = 0;
    std::int64_t processor_ms_at_last_step = 0;
};

void write_child(const Locked&, const ChildRecord& child);

enum class DumpFile : std::uint8_t { none, empty, written };

// The file of its own that that process has open in this one's folder.
DumpFile dump_file_of(const Locked&, int pid);

}  // namespace stepleak::shim

// How a process's sites compare with what the system says it uses, and why it ran out. Part of a Report.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "account/drifts.hpp"
#include "account/relief.hpp"
#include "base/quantity.hpp"
#include "records/process.hpp"
#include "run/timeline.hpp"
#include "symbols/symbolizer.hpp"
#include "trend/search.hpp"

namespace stepleak::analyzer {

struct Pace {
    double per_unit = 0;
    double per_second = 0;  // The same growth by the clock, which makes units comparable.
};

// How fast a memory fills, by the unit that each part of its growth has.
using Filling = std::array<Pace, all_units.size()>;

// One process's part in filling its host. Times are on the host's monotonic clock.
struct HostUse {
    Filling filling{};
    std::int64_t limit = 0;  // 0 where it was not measured, as in a forked child.
    std::uint64_t start_ns = 0;
    std::uint64_t at_work_ns = 0;  // Half-way through its steps, or its life.
    std::uint64_t end_ns = 0;
};

// At the last reading before the exit.
struct HostAccount {
    std::int64_t resident = 0;
    std::optional<std::int64_t> private_bytes;
    std::optional<std::int64_t> shared;
    std::int64_t in_sites = 0;
    std::int64_t slack = 0;  // Free inside malloc's and Python's allocators.
    std::int64_t shim = 0;
    std::int64_t unexplained = 0;  // Code and stacks too. Negative where allocated pages were never touched.
    std::int64_t threads = 0;
    std::int64_t descriptors = 0;
    HostUse use;
    std::optional<Forecast> forecast;  // Of the whole host. See forecast_host().
};

// At the reading at which the process had the most.
struct DeviceAccount {
    int device = 0;
    std::int64_t tensors = 0;
    std::int64_t nccl = 0;
    std::int64_t other_sites = 0;
    std::int64_t cached = 0;  // Free in PyTorch's cache or the driver's pools, and can be returned.
    std::int64_t fragmented = 0;

    // The rest needs NVML.
    std::optional<std::int64_t> total;
    std::optional<std::int64_t> process;
    std::int64_t context = 0;
    bool context_has_earlier = false;  // All that the process had before it was attached to.
    std::int64_t unexplained = 0;
    std::optional<double> explained_share;  // Of what the process gained after its context was made.
    std::optional<Forecast> forecast;
};

enum class Blame : std::uint8_t { leak, fragmentation, step_size, other_processes };

constexpr std::string_view name_of(Blame blame) {
    constexpr std::array<std::string_view, 4> names = {"leak", "fragmentation", "step_size",
                                                       "other_processes"};
    return names.at(static_cast<std::size_t>(blame));
}

// Bytes on one device when a request failed. A figure that is not known is 0.
struct Shortage {
    std::int64_t requested = 0;
    std::int64_t live = 0;
    std::int64_t cached = 0;
    std::int64_t fragmented = 0;
    std::int64_t free = 0;
    std::int64_t total = 0;
    std::int64_t other_processes = 0;
    std::int64_t leaked = 0;      // Gained over the steps or trials before, and still growing.
    std::int64_t this_step = 0;   // Taken since the last step ended, with the request.
    std::int64_t usual_step = 0;  // The most that an earlier step took.

    // With room on the device, a cap on the process refused the request, and that room is out of reach.
    [[nodiscard]] bool is_capped() const { return free >= requested; }
    [[nodiscard]] std::int64_t missing() const { return requested - (is_capped() ? 0 : free); }
};

// The last one of the process.
struct OutOfMemory {
    std::optional<int> device;  // None for pinned memory.
    Shortage shortage;
    Blame blame{};
    std::uint64_t steps_before = 0;
    std::uint64_t count = 0;
    bool survived = false;       // Steps followed.
    std::optional<Frame> where;  // The line that asked.
    std::optional<Composition> arrays{};
    std::vector<Relief> reliefs{};
};

struct Accounts {
    std::vector<Account> by_resource;
    std::optional<HostAccount> host;
    std::vector<DeviceAccount> devices;
    std::vector<Drift> drifts;
    std::optional<OutOfMemory> out_of_memory;
    std::string cuda_backend;  // Empty if the process never called the driver.
    std::int64_t driver_calls = 0;
    std::int64_t driver_bytes = 0;
    std::uint64_t communicators_created = 0;
    std::uint64_t communicators_destroyed = 0;
};

// Says where a process's memory was, explains a failed request, and forecasts each resource but the host's
// memory.
Accounts build_accounts(const ProcessUsage& usage, const Judgement& judgement,
                        std::span<const Growth> growths, const std::map<Resource, Filling>& fillings,
                        Symbolizer& symbolizer);

}  // namespace stepleak::analyzer

// Judges each level of a process's accounts, and says what grows beyond its sites.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "account/account.hpp"
#include "account/usage.hpp"
#include "trend/search.hpp"

namespace stepleak::analyzer {

enum class DriftKind : std::uint8_t {
    resident,
    copy_on_write,
    heap_slack,
    python_slack,
    first_touch,
    unrecorded,
    device,
    shared_device,  // Other processes on the device may be the cause.
    device_cache,
    step_peak,  // Each step takes more of a device than the last, and gives it back to the cache.
    threads,
    descriptors,
    processes,
};

// Stored ids rest on these.
constexpr std::string_view name_of(DriftKind kind) {
    constexpr std::array<std::string_view, 13> names = {
        "resident",      "copy_on_write", "heap_slack", "python_slack", "first_touch", "unrecorded", "device",
        "shared_device", "device_cache",  "step_peak",  "threads",      "descriptors", "processes"};
    return names.at(static_cast<std::size_t>(kind));
}

// Steady growth of a resource that is not the growth of live blocks.
struct Drift : Movement {
    DriftKind kind{};
    Resource resource{};
    // Otherwise it has an honest reason to rise, or may not be the job's, and gates only over
    // `max-unexplained`.
    bool is_lasting = false;
};

// A drift, and what its finding is made of.
struct Lead {
    Drift drift;
    Series series;
    std::map<SiteId, double> sites{};  // Weights. Those of copied pages are the parent's sites.
    double ceiling = 0;                // Of the series, where it has one.
};

struct Judgement {
    std::vector<Account> accounts;
    std::vector<Lead> leads;
};

// Also charges the free space that they pin to the growths.
Judgement judge_accounts(const ProcessUsage& usage, std::span<Growth> growths);

}  // namespace stepleak::analyzer

// The most that a process had of each resource, in parts that sum to it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "account/account.hpp"
#include "account/composition.hpp"
#include "account/usage.hpp"

namespace stepleak::analyzer {

// Arrays go by their use, other live blocks by their domain, and the rest by the account's parts.
using PeakPart = std::variant<Use, Domain, Part>;
using PeakParts = std::map<PeakPart, double>;

struct ResourcePeak {
    Resource resource;
    double total = 0;
    double limit = 0;  // 0 where it is not known.
    SnapshotIndex snapshot = 0;
    std::uint64_t steps_before = 0;
    PeakParts parts{};
    std::optional<Composition> arrays{};
    LiveSites sites{};  // They point into the process.
    // Of a need. The heap's free space may or may not be resident, which the remainder and the untouched part
    // make up for.
    double doubt_of_remainder = 0;

    // Without what stepleak and other programs have.
    [[nodiscard]] double of_the_job() const;

    // Nearly every job has a semaphore in shared memory.
    [[nodiscard]] bool is_worth_showing() const {
        return resource.kind != Resource::Kind::shared_memory || of_the_job() >= 1e6;
    }
};

// What a job *needs* leaves out the free space of allocators and caches. That can differ by a third between
// reruns, and in a pool that is taken up front it hides any change.
enum class PeakOf : std::uint8_t { use, need };

// The one that is nearest its limit comes first, and those that are counted come after all memory.
//
// Totals are read at snapshots, and the top of a step lies between two. So each pool's own peak, or that of
// all the host's, is put in the place of what they held at a snapshot, less the free space that it could
// take.
std::vector<ResourcePeak> find_resource_peaks(const ProcessUsage& usage, PeakOf what = PeakOf::use);

}  // namespace stepleak::analyzer

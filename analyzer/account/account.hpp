// A resource's total as the kernel or the driver counts it, split into parts that sum to it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "base/quantity.hpp"
#include "records/pools.hpp"

namespace stepleak::analyzer {

enum class Part : std::uint8_t {
    live,         // In sites.
    untouched,    // The part of that which is not resident. It is negative.
    pinned,       // Free space in an allocator that the job's newer blocks keep from being returned.
    free,         // The rest of the free space in allocators and caches.
    copied,       // The pages that forked children have copied.
    unrecorded,   // Children that run without the shim.
    earlier,      // What the process had when it was attached to, as far as it still has that.
    context,      // What the driver took at the start.
    stepleak,     // The shim's tables.
    others,       // The remainder of a total that other programs add to.
    unexplained,  // The remainder of any other total. Either may be negative.
};

constexpr std::string_view name_of(Part part) {
    constexpr std::array<std::string_view, 11> names = {"live",     "untouched",  "pinned",     "free",
                                                        "copied",   "unrecorded", "earlier",    "context",
                                                        "stepleak", "others",     "unexplained"};
    return names.at(static_cast<std::size_t>(part));
}

using Parts = std::map<Part, double>;

// How long a resource lasts if what grows keeps growing.
struct Forecast {
    Unit unit = Unit::step;
    double units_left = 0;
};

// Of one process, or of all that run on a host at once. The figures are bytes, or counts.
struct Account {
    Resource resource;
    double total = 0;
    Parts parts{};
    double limit = 0;  // 0 where it is not known.

    // Over the stretch in which it grows steadily, or else over the later half of the run.
    Unit unit = Unit::step;
    double per_unit = 0;
    Parts rates{};
    double units = 0;  // The length of that stretch.
    bool grows = false;
    double mapped_files_per_unit = 0;  // They are no part of the total, since the kernel can drop them.

    std::optional<Forecast> forecast{};

    [[nodiscard]] bool is_shared_with_others() const { return parts.contains(Part::others); }

    // Adds another process's. Rates in another unit are left out.
    void add(const Account& other);
};

}  // namespace stepleak::analyzer

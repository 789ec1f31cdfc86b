#include "accounts/totals.hpp"

#include <algorithm>

#include "dump/cursor.hpp"

namespace stepleak::analyzer {

std::vector<std::int64_t> live_bytes(const Process& process,
                                     const std::function<bool(const SiteHistory&)>& choose) {
    // Doubles are exact for any real machine, and cannot overflow on a made-up dump.
    std::vector<double> changes(process.snapshots.size());
    for (const SiteHistory& site : process.sites) {
        if (!choose(site)) continue;
        std::int64_t before = 0;
        for (const Change& change : site.changes) {
            changes[change.snapshot] += static_cast<double>(change.live.bytes - before);
            before = change.live.bytes;
        }
    }
    constexpr auto most = static_cast<double>(Cursor::max_count);
    std::vector<std::int64_t> totals;
    totals.reserve(changes.size());
    double total = 0;
    for (const double change : changes) {
        total += change;
        totals.push_back(static_cast<std::int64_t>(std::clamp(total, -most, most)));
    }
    return totals;
}

}  // namespace stepleak::analyzer

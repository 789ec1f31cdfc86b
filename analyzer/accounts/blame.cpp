#include "accounts/blame.hpp"

#include <algorithm>

namespace stepleak::analyzer {

Blame assign_blame(const Shortage& shortage) {
    const std::int64_t held = shortage.live + shortage.cached + shortage.fragmented;
    const std::int64_t oversize = shortage.this_step - shortage.usual_step;
    // With room on the device, a cap on the process refused the request, and that room is out of reach.
    const bool is_capped = shortage.free >= shortage.requested;
    const std::int64_t missing = shortage.requested - (is_capped ? 0 : shortage.free);

    // Each suspect must be large enough to have made the difference, and to matter. The largest is blamed.
    struct Suspect {
        Blame blame;
        std::int64_t bytes;
        bool suffices;
    };
    Suspect worst{Blame::step_size, 0, true};
    for (const Suspect& suspect : {
             Suspect{Blame::leak, shortage.leaked,
                     shortage.leaked >= oversize && shortage.leaked >= held / 20},
             Suspect{Blame::fragmentation, shortage.fragmented,
                     shortage.fragmented >= missing && (shortage.fragmented >= held / 10 || oversize <= 0)},
             Suspect{Blame::other_processes, shortage.other_processes,
                     !is_capped && shortage.other_processes >= std::max(missing, shortage.total / 10)},
         }) {
        if (suspect.suffices && suspect.bytes > worst.bytes) worst = suspect;
    }
    return worst.blame;
}

std::int64_t lasting_gain(std::span<const std::int64_t> live, std::size_t least_rises) {
    if (live.empty()) return 0;
    std::int64_t floor = live.back();
    std::size_t rises = 0;
    std::size_t last_rise = 0;
    for (std::size_t index = live.size() - 1; index-- > 0;) {
        if (live[index] >= floor) continue;
        floor = live[index];
        if (rises++ == 0) last_rise = index + 1;
    }
    return rises >= least_rises && 3 * (last_rise + 1) > 2 * live.size() ? live.back() - floor : 0;
}

}  // namespace stepleak::analyzer

#include "output/export/profile.hpp"

#include "records/fields.hpp"
#include "run/moments.hpp"

namespace stepleak::analyzer {

Profile make_profile(const ExportRequest& request) {
    Profile profile;
    const auto add = [&](const Process& process, std::span<const Gain> gains) {
        StackPlanter planter(process, request.dump.symbolizer(), profile.tree);
        for (const auto& [site, gain] : gains) {
            Live& sum = profile.samples[{site->pool.domain, planter.plant(site->stack)}];
            add_saturating(sum.bytes, gain.bytes);
            add_saturating(sum.blocks, gain.blocks);
        }
    };
    profile.warnings = visit_gains(request.dump, request.from, request.to, add);
    return profile;
}

}  // namespace stepleak::analyzer

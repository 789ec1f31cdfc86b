#include "export/profile.hpp"

#include "detect/moments.hpp"

namespace stepleak::analyzer {

Profile make_profile(const ExportRequest& request) {
    Profile profile;
    Symbolizer symbolizer(request.settings.symbol_folders);
    const auto add = [&](const Process& process, std::optional<SnapshotIndex> from,
                         std::optional<SnapshotIndex> to) {
        StackPlanter planter(process, symbolizer, profile.tree);
        for (const SiteHistory& site : process.sites) {
            const Live before = from ? site.at(*from) : Live{};
            const Live after = to ? site.at(*to) : Live{};
            if (after.bytes == before.bytes && after.blocks == before.blocks) continue;
            Live& sum = profile.samples[{site.domain, planter.plant(site.stack)}];
            add_saturating(sum.bytes, after.bytes - before.bytes);
            add_saturating(sum.blocks, after.blocks - before.blocks);
        }
    };
    profile.warnings = visit_moments(request.dump, request.from, request.to, request.settings, add);
    for (std::string& warning : symbolizer.warnings()) profile.warnings.push_back(std::move(warning));
    return profile;
}

}  // namespace stepleak::analyzer

#include "account/difference.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "records/fields.hpp"
#include "run/moments.hpp"

namespace stepleak::analyzer {

Difference find_difference(const Dump& dump, const std::string& from, const std::string& to) {
    Difference difference;
    difference.from = from;
    difference.to = to;
    std::vector<SiteChange>& sites = difference.sites;
    std::map<std::pair<Domain, std::string>, std::size_t> positions;
    const auto add = [&](const Process& process, std::span<const Gain> gains) {
        ++difference.process_count;
        difference.exact &= process.info.exact && !process.info.damage.has_holes();
        for (const auto& [site, gain] : gains) {
            const Domain& domain = site->pool.domain;
            std::vector<Frame> frames = dump.symbolizer().frames(process, site->stack);
            const auto [entry, is_new] =
                positions.try_emplace({domain, displayed_stack(frames)}, sites.size());
            if (is_new) sites.push_back({domain, 0, 0, std::move(frames)});
            add_saturating(sites[entry->second].bytes, gain.bytes);
            add_saturating(sites[entry->second].blocks, gain.blocks);
            add_saturating(difference.domains[domain], gain.bytes);
            add_saturating(difference.bytes, gain.bytes);
        }
    };
    difference.warnings = visit_gains(dump, from, to, add);
    std::erase_if(sites, [](const SiteChange& site) { return site.bytes == 0 && site.blocks == 0; });
    std::ranges::stable_sort(sites, std::greater{}, [](const SiteChange& site) {
        return std::pair(std::abs(site.bytes), site.bytes);
    });
    return difference;
}

}  // namespace stepleak::analyzer

#include "detect/difference.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "detect/moments.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {
namespace {

class Tally {
public:
    Tally(Difference& difference, const Settings& settings)
        : difference_(difference), symbolizer_(settings.symbol_folders) {}

    void add(const Process& process, std::optional<SnapshotIndex> from, std::optional<SnapshotIndex> to) {
        ++difference_.process_count;
        difference_.exact &= process.info.exact && !process.info.damage.has_holes();
        for (const SiteHistory& site : process.sites) {
            const Live before = from ? site.at(*from) : Live{};
            const Live after = to ? site.at(*to) : Live{};
            if (after.bytes == before.bytes && after.blocks == before.blocks) continue;
            std::vector<Frame> frames = symbolizer_.frames(process, site.stack);
            auto& sites = difference_.sites;
            const auto [entry, is_new] =
                positions_.try_emplace({site.domain, displayed_stack(frames)}, sites.size());
            if (is_new) sites.push_back({site.domain, 0, 0, std::move(frames)});
            add_saturating(sites[entry->second].bytes, after.bytes - before.bytes);
            add_saturating(sites[entry->second].blocks, after.blocks - before.blocks);
            add_saturating(difference_.domains[site.domain], after.bytes - before.bytes);
            add_saturating(difference_.bytes, after.bytes - before.bytes);
        }
    }

    void finish() {
        auto& sites = difference_.sites;
        std::erase_if(sites, [](const SiteChange& site) { return site.bytes == 0 && site.blocks == 0; });
        std::stable_sort(sites.begin(), sites.end(), [](const SiteChange& a, const SiteChange& b) {
            return std::pair(std::abs(a.bytes), a.bytes) > std::pair(std::abs(b.bytes), b.bytes);
        });
        for (std::string& warning : symbolizer_.warnings())
            difference_.warnings.push_back(std::move(warning));
    }

private:
    Difference& difference_;
    Symbolizer symbolizer_;
    std::map<std::pair<Domain, std::string>, std::size_t> positions_;
};

}  // namespace

Difference find_difference(const std::string& dump, const std::string& from, const std::string& to,
                           const Settings& settings) {
    Difference difference;
    difference.from = from;
    difference.to = to;
    Tally tally(difference, settings);
    difference.warnings = visit_moments(dump, from, to, settings, std::bind_front(&Tally::add, &tally));
    tally.finish();
    return difference;
}

}  // namespace stepleak::analyzer

#include "holders/gains.hpp"

#include <algorithm>
#include <set>

namespace stepleak::analyzer {
namespace {

// Python's free lists put a few of a site's blocks into other holders.
constexpr double max_share_elsewhere = 0.03;

// Of the rate: that of sites which had no block yet when the graph was taken.
constexpr double max_unseen_share = 0.1;

// A bound comes from the mean size of the first items, and later ones differ.
constexpr double tolerance_of_bytes = 1.25;

bool has_no_known_holder(const Gains& gains, NodeId id) {
    const Forest& forest = gains.owners.forest;
    if (gains.is_of(id, Contents::heap_blocks) || gains.is_of(id, Contents::objects)) return false;
    return forest.parent(id) == 0 && forest.kind(id) != HolderKind::lost && gains.node(id).origin == 0;
}

}  // namespace

bool Gains::is_of(NodeId id, Contents contents) const {
    const SiteHistory* site = process.site(node(id).site);
    return site != nullptr && site->pool.holds(contents);
}

float Gains::start() const {
    return ages.of(process.snapshots[std::ranges::min(growths, {}, &Growth::first).first].sequence);
}

Live Gains::later(SiteId site) const {
    const SiteHistory* history = process.site(site);
    if (history == nullptr) return {};
    const Live end = history->at(std::max(snapshot, std::ranges::max(growths, {}, &Growth::last).last));
    const Live then = history->at(snapshot);
    return {end.bytes - then.bytes, end.blocks - then.blocks};
}

// Newer blocks may be on their way to the holder, like those of an episode that has not ended. Older ones
// elsewhere, of more than one age, have a second holder that gains.
std::optional<double> Gains::scale_if_all_in(const std::function<bool(NodeId)>& is_held) const {
    const float first = start();
    const float last_old = middle();
    double held = 0;
    double unplaced = 0;
    double elsewhere = 0;
    double old_elsewhere = 0;
    std::set<float> old_ages;
    std::set<SiteId> seen;
    for (const NodeId id : blocks) {
        seen.insert(node(id).site);
        if (is_held(id)) {
            held += node(id).bytes();
        } else if (has_no_known_holder(*this, id)) {
            unplaced += node(id).bytes();
        } else if (age(id) > first && !ages.is_recent(age(id))) {
            elsewhere += node(id).bytes();
            if (age(id) > last_old) continue;
            old_elsewhere += node(id).bytes();
            old_ages.insert(age(id));
        }
    }
    double rate = 0;
    double seen_rate = 0;
    for (const Growth& growth : growths) {
        rate += growth.bytes_per_unit;
        if (seen.contains(growth.site)) seen_rate += growth.bytes_per_unit;
    }
    if (held <= elsewhere || seen_rate <= (1 - max_unseen_share) * rate) return std::nullopt;
    if (old_ages.size() > 1 && 2 * old_elsewhere > max_share_elsewhere * held) return std::nullopt;
    return (held + unplaced) / held * rate / seen_rate;
}

std::optional<double> Gains::confirm(double held, double bound) const {
    for (const Growth& growth : growths) held += static_cast<double>(later(growth.site).bytes);
    return held <= tolerance_of_bytes * bound ? std::optional(std::max(held, bound)) : std::nullopt;
}

}  // namespace stepleak::analyzer

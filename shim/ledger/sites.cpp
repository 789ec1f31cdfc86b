#include "ledger/sites.hpp"

namespace stepleak::shim {

SiteId SiteTable::add(std::uint64_t key, StackId stack, Pool pool) {
    const SiteId id = site_of(stack, pool);
    if (id == SiteId::none || by_key_.set(key, id)) return id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

SiteId SiteTable::site_of(StackId stack, Pool pool) {
    SiteId* id = by_stack_.find_or_add(key_of(static_cast<std::uint64_t>(stack) << 32, pool));
    if (id != nullptr && *id == SiteId::none) {
        const Site site{{}, {}, {}, 0, stack, id_of(pool), false};
        if (site.pool != PoolId::none && sites_.push_back(site)) *id = static_cast<SiteId>(sites_.size());
    }
    if (id != nullptr && *id != SiteId::none) return *id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

Counters SiteTable::at_peak(SiteId id) const {
    const Site& site = (*this)[id];
    return site.peak_serial == (*this)[site.pool].peak_serial ? site.at_peak : site.live;
}

void SiteTable::end_snapshot(std::size_t count) {
    for (const SiteId id : changed().first(count)) {
        Site& site = (*this)[id];
        site.changed = false;
        site.written = site.live;
    }
    (void)changed_.replace(0, count, {});  // Shrinking cannot fail.
    ++snapshots_;
}

void SiteTable::release() {
    sites_.release();
    by_key_.release();
    by_stack_.release();
    changed_.release();
    totals_.release();
    snapshots_ = 0;
}

PoolId SiteTable::id_of(Pool pool) {
    const std::size_t index = std::ranges::find(totals_, pool, &PoolTotal::pool) - totals_.begin();
    return index < totals_.size() || totals_.push_back({pool}) ? static_cast<PoolId>(index + 1)
                                                               : PoolId::none;
}

void SiteTable::mark_changed(SiteId id) {
    (*this)[id].changed = true;
    if (!changed_.push_back(id)) stop_for_lack_of_memory();
}

}  // namespace stepleak::shim

#include "ledger/sites.hpp"

#include "base/failure.hpp"

namespace stepleak::shim {

SiteId SiteTable::add(std::uint64_t key, StackId stack, Domain domain, int device) {
    const SiteId id = site_of(stack, domain, device);
    if (id == SiteId::none || by_key_.set(key, id)) return id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

SiteId SiteTable::site_of(StackId stack, Domain domain, int device) {
    SiteId* id = by_stack_.find_or_add(key_of(static_cast<std::uint64_t>(stack) << 32, domain, device));
    if (id != nullptr && *id == SiteId::none &&
        sites_.push_back({{}, {}, {}, 0, stack, domain, static_cast<std::int8_t>(device), false})) {
        *id = static_cast<SiteId>(sites_.size());
    }
    if (id != nullptr && *id != SiteId::none) return *id;
    stop_for_lack_of_memory();
    return SiteId::none;
}

Counters SiteTable::at_peak(SiteId id) const {
    const Site& site = (*this)[id];
    return site.peak_serial == total(site.domain).peak_serial ? site.at_peak : site.live;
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
    totals_ = {};
    snapshots_ = 0;
}

void SiteTable::mark_changed(SiteId id) {
    (*this)[id].changed = true;
    if (!changed_.push_back(id)) stop_for_lack_of_memory();
}

}  // namespace stepleak::shim

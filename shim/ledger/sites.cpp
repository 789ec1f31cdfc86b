#include "ledger/sites.hpp"

#include "base/failure.hpp"

namespace stepleak::shim {

SiteId SiteTable::add(std::uint64_t key, StackId stack, Domain domain, int device) {
    const auto id = static_cast<SiteId>(sites_.size() + 1);
    if (sites_.push_back({{}, {}, {}, 0, stack, domain, static_cast<std::int8_t>(device), false}) &&
        by_key_.set(key, id)) {
        return id;
    }
    stop_for_lack_of_memory();
    return SiteId::none;
}

SiteId SiteTable::untraced_site(Domain domain) {
    const std::uint64_t key = key_of(0, domain, host_device);
    const SiteId id = find(key);
    return id != SiteId::none ? id : add(key, StackId::none, domain, host_device);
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
    changed_.release();
    totals_ = {};
    snapshots_ = 0;
}

void SiteTable::mark_changed(SiteId id) {
    (*this)[id].changed = true;
    if (!changed_.push_back(id)) stop_for_lack_of_memory();
}

}  // namespace stepleak::shim

#include "ledger/tensor_peaks.hpp"

namespace stepleak::shim {

void TensorPeaks::note(const Locked& locked, SiteId id, Counters change) {
    if (id == SiteId::none) return;
    const Site& site = sites(locked)[id];
    OfPool* pool =
        site.is_workspace ? pools_.find_or_add(static_cast<std::uint64_t>(site.pool)) : of(site.pool);
    Saved* saved = pool != nullptr ? sites_.find_or_add(static_cast<std::uint64_t>(id)) : nullptr;
    if (saved == nullptr) return;
    if (saved->peak_serial != pool->peak_serial)
        *saved = {{site.live.bytes - change.bytes, site.live.blocks - change.blocks}, pool->peak_serial};
    if (site.is_workspace) pool->in_workspaces += change.bytes;
    sites(locked).add_to(*pool, sites(locked)[site.pool].bytes - pool->in_workspaces - pool->bytes);
}

Counters TensorPeaks::at_peak(const Locked& locked, SiteId id) {
    const Site& site = sites(locked)[id];
    const Saved* saved = sites_.find(static_cast<std::uint64_t>(id));
    return saved != nullptr && saved->peak_serial == of(site.pool)->peak_serial ? saved->counters : site.live;
}

void TensorPeaks::release() {
    pools_.release();
    sites_.release();
}

}  // namespace stepleak::shim

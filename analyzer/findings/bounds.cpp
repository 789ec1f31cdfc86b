#include "findings/bounds.hpp"

#include <algorithm>

#include "trend/ceiling.hpp"

namespace stepleak::analyzer {
namespace {

End::Kind kind_of(Capacity::Kind kind) {
    if (kind == Capacity::Kind::container) return End::Kind::container;
    return kind == Capacity::Kind::garbage ? End::Kind::garbage : End::Kind::optimizer_state;
}

// A list of hard examples gains ever more slowly too, but nothing in it repeats.
bool may_be_cache(const Finding& finding) {
    if (const auto* drift = finding.as<Drift>())
        return drift->kind == DriftKind::resident || drift->kind == DriftKind::device;
    if (finding.as<Recompilation>() != nullptr) return true;
    const Holder& holder = finding.holder;
    return finding.as<Communicators>() == nullptr &&
           (holder.is_keyed ? holder.kind == HolderKind::python : holder.kind == HolderKind::native);
}

}  // namespace

void find_end(Finding& finding) {
    const double live_rate = finding.live_per_unit();
    if (finding.end || finding.excuse || finding.curve.empty() || live_rate <= 0) return;
    const double now = finding.curve.back().bytes;
    const auto end_at = [&](End::Kind kind, double items, double bytes, double to_come) {
        finding.end = End{kind, items, bytes * (1 + finding.pinned_per_unit / live_rate),
                          std::max(to_come, 0.0) / live_rate};
    };
    if (const std::optional<Capacity>& capacity = finding.holder.capacity) {
        const double gained = now - finding.curve.front().bytes;
        return end_at(kind_of(capacity->kind), capacity->items, capacity->bytes,
                      capacity->bytes - capacity->in_earlier_items - gained);
    }
    if (finding.unit != Unit::step || !may_be_cache(finding)) return;
    Series series;
    for (const CurvePoint& point : finding.curve) series.push_back({point.position, point.bytes, 0});
    const bool is_known_cache = finding.rule() != nullptr && finding.rule()->sign == Sign::store;
    if (const std::optional ceiling = estimate_ceiling(series, is_known_cache))
        end_at(End::Kind::repeating_keys, 0,
               *ceiling - (finding.as<Drift>() != nullptr ? finding.curve.front().bytes : 0), *ceiling - now);
}

}  // namespace stepleak::analyzer

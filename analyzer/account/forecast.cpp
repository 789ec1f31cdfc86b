#include "account/forecast.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace stepleak::analyzer {
namespace {

// Processes that run one after the other never hold their memory at once, and shared pages exist once.
std::optional<Forecast> forecast_at(std::uint64_t moment_ns, std::span<const Tenant> tenants) {
    Filling filling{};
    double own = 0;
    std::int64_t most_shared = 0;
    std::int64_t limit = 0;
    for (const Tenant& tenant : tenants) {
        const HostAccount& account = *tenant.account;
        if (moment_ns < account.use.start_ns || moment_ns > account.use.end_ns) continue;
        const std::int64_t shared = std::min(account.shared.value_or(0), account.resident);
        own += static_cast<double>(account.resident - shared);
        most_shared = std::max(most_shared, shared);
        if (account.use.limit > 0 && (limit == 0 || account.use.limit < limit)) limit = account.use.limit;
        for (std::size_t unit = 0; tenant.lasts && unit < filling.size(); ++unit) {
            filling.at(unit).per_unit += account.use.filling.at(unit).per_unit;
            filling.at(unit).per_second += account.use.filling.at(unit).per_second;
        }
    }
    if (limit == 0) return std::nullopt;
    return time_to_fill(static_cast<double>(limit - most_shared) - own, filling);
}

}  // namespace

std::optional<Forecast> time_to_fill(double room, const Filling& filling) {
    const auto* const fastest = std::ranges::max_element(filling, {}, &Pace::per_second);
    if (fastest->per_unit <= 0 || fastest->per_second <= 0) return std::nullopt;
    double per_second = 0;
    for (const Pace& pace : filling) per_second += pace.per_second;
    return Forecast{all_units.at(fastest - filling.begin()),
                    std::max(room, 0.0) / (fastest->per_unit * (per_second / fastest->per_second))};
}

void forecast_host(std::span<const Tenant> tenants) {
    for (const Tenant& tenant : tenants)
        tenant.account->forecast = forecast_at(tenant.account->use.at_work_ns, tenants);
}

}  // namespace stepleak::analyzer

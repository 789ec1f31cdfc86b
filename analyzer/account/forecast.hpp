// How long a memory lasts.
#pragma once

#include <optional>
#include <span>

#include "account/accounts.hpp"

namespace stepleak::analyzer {

// In the unit that brings the most. None if nothing grows.
std::optional<Forecast> time_to_fill(double room, const Filling& filling);

// A process on a host.
struct Tenant {
    HostAccount* account = nullptr;
    bool lasts = true;  // A child that is replaced every epoch takes its growth with it.
};

// Gives each the forecast of the host, which it fills together with those that run beside it.
void forecast_host(std::span<const Tenant> tenants);

}  // namespace stepleak::analyzer

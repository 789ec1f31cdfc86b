#include "findings/resources.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "account/forecast.hpp"

namespace stepleak::analyzer {
namespace {

using Kind = Resource::Kind;

constexpr double unknown = std::numeric_limits<double>::infinity();

void forecast_hosts(Report& report) {
    std::set<std::size_t> growing;
    for (const Finding& finding : report.findings) {
        if (finding.excuse && finding.excuse->is_bound()) continue;
        for (const Share& share : finding.shares) growing.insert(share.process);
    }
    std::map<std::string_view, std::vector<Tenant>> hosts;
    for (std::size_t index = 0; index < report.processes.size(); ++index) {
        ProcessSummary& process = report.processes[index];
        const bool lasts = growing.contains(index) || process.role == Role::main ||
                           process.steps > report.processes.front().steps / 2;
        if (process.accounts.host) hosts[process.host].push_back({&*process.accounts.host, lasts});
    }
    for (const auto& [host, tenants] : hosts) forecast_host(tenants);
    for (ProcessSummary& process : report.processes) {
        const auto account = std::ranges::find(process.accounts.by_resource, Resource{}, &Account::resource);
        if (account != process.accounts.by_resource.end() && process.accounts.host)
            account->forecast = process.accounts.host->forecast;
    }
}

// Half-way through the work of the process that has the most to show: the first whose accounts grow, or the
// first.
std::map<std::string_view, const ProcessSummary*> choose_moments(const Report& report) {
    const auto grows = [](const ProcessSummary& process) {
        return std::ranges::any_of(process.accounts.by_resource, &Account::grows);
    };
    std::map<std::string_view, const ProcessSummary*> chosen;
    for (const ProcessSummary& process : report.processes) {
        if (!process.accounts.host) continue;
        const ProcessSummary*& best = chosen.try_emplace(process.host, &process).first->second;
        if (grows(process) && !grows(*best)) best = &process;
    }
    return chosen;
}

// What several processes draw on together.
struct Store {
    std::string_view host;
    Resource resource;
    std::size_t process = 0;  // Each has its own limit on descriptors.

    auto operator<=>(const Store&) const = default;
};

class Rooms {
public:
    explicit Rooms(const Report& report) : report_(report) {
        for (const JobAccount& account : report.accounts) {
            if (account.limit > 0) rooms_[{account.host, account.resource}] = account.limit - account.total;
        }
    }

    // Shared memory outside /dev/shm is only limited by the host's.
    [[nodiscard]] Store store_of(std::size_t process, Resource resource) const {
        const Store store{report_.processes[process].host, resource,
                          resource.kind == Kind::descriptors ? process : 0};
        return resource.kind == Kind::shared_memory && !rooms_.contains(store) ? Store{store.host, {}}
                                                                               : store;
    }

    [[nodiscard]] double room_in(const Store& store) const {
        if (store.resource.kind != Kind::descriptors)
            return rooms_.contains(store) ? std::max(rooms_.at(store), 0.0) : unknown;
        const std::vector<Account>& own = report_.processes[store.process].accounts.by_resource;
        const auto account = std::ranges::find(own, store.resource, &Account::resource);
        return account != own.end() && account->limit > 0 ? std::max(account->limit - account->total, 0.0)
                                                          : unknown;
    }

    // By store, with the resource that is drawn. Processes that replace each other count once.
    template <typename Scale>
    [[nodiscard]] std::map<std::pair<Store, Resource>, double> draws(const Finding& finding,
                                                                     Scale scale) const {
        std::map<Resource, double> sums;
        for (const Share& share : finding.shares) {
            for (const auto& [resource, rate] : share.by_resource) sums[resource] += rate;
        }
        std::map<std::pair<Store, Resource>, double> draws;
        for (const Share& share : finding.shares) {
            for (const auto& [resource, rate] : share.by_resource) {
                if (rate <= 0) continue;
                const double at_once = resource.kind == Kind::descriptors
                                           ? 1
                                           : finding.by_resource.at(resource) / sums[resource];
                draws[{store_of(share.process, resource), resource}] +=
                    rate * at_once * scale(report_.processes[share.process]);
            }
        }
        return draws;
    }

private:
    const Report& report_;
    std::map<Store, double> rooms_;
};

// Where no limit is known, a count is taken to run out first, and else the most bytes.
void choose_resource(Finding& finding, const Rooms& rooms) {
    const auto per_second = [&](const ProcessSummary& process) {
        return process.seconds_per.contains(finding.unit) ? 1 / process.seconds_per.at(finding.unit) : 1;
    };
    std::optional<std::tuple<double, bool, double>> best;
    for (const auto& [key, rate] : rooms.draws(finding, per_second)) {
        const std::tuple order(rooms.room_in(key.first) / rate, !key.second.is_counted(), -rate);
        if (best && order >= *best) continue;
        best = order;
        finding.resource = key.second;
        finding.seconds_left = std::get<0>(order);
    }
}

// The smallest are served first, so that one which does not fit takes no other with it.
void excuse_ends_that_fit(Report& report, const Rooms& rooms) {
    std::multimap<double, Finding*> by_size;
    for (Finding& finding : report.findings) {
        if (finding.end && !finding.excuse)
            by_size.emplace(finding.end->units_left * finding.bytes_per_unit, &finding);
    }
    std::map<Store, double> taken;
    for (const auto& [size, finding] : by_size) {
        std::map<Store, double> with_it = taken;
        const double units_left = finding->end.value_or(End{}).units_left;
        for (const auto& [key, bytes] :
             rooms.draws(*finding, [&](const ProcessSummary&) { return units_left; }))
            with_it[key.first] += bytes;
        if (std::ranges::any_of(with_it,
                                [&](const auto& entry) { return entry.second > rooms.room_in(entry.first); }))
            continue;
        taken = std::move(with_it);
        finding->excuse = Excuse{Excuse::Kind::bound_fits};
    }
}

}  // namespace

Mechanism Finding::mechanism() const {
    if (const auto* drift = as<Drift>()) {
        switch (drift->kind) {
            case DriftKind::copy_on_write:
                return Mechanism::copy_on_write;
            case DriftKind::heap_slack:
            case DriftKind::python_slack:
                return Mechanism::fragmentation;
            case DriftKind::device_cache:
            case DriftKind::step_peak:
                return Mechanism::cache;
            default:
                return sites.empty() || drift->kind == DriftKind::unrecorded ? Mechanism::unexplained
                                                                             : Mechanism::retained;
        }
    }
    if ((rule() != nullptr && rule()->sign == Sign::store) || (end && end->kind == End::Kind::repeating_keys))
        return Mechanism::cache;
    return is_mostly_pinned ? Mechanism::fragmentation : Mechanism::retained;
}

void sum_up_accounts(Report& report) {
    forecast_hosts(report);
    const auto moments = choose_moments(report);
    std::map<std::pair<std::string_view, Resource>, JobAccount> sums;
    const auto add = [&](const ProcessSummary& process) {
        for (const Account& account : process.accounts.by_resource) {
            const auto [sum, is_new] =
                sums.try_emplace({process.host, account.resource}, JobAccount{account, process.host});
            if (!is_new) sum->second.add(account);
        }
    };
    for (const auto& [host, first] : moments) add(*first);
    for (const ProcessSummary& process : report.processes) {
        if (!process.accounts.host || moments.at(process.host) == &process) continue;
        const HostUse& use = process.accounts.host->use;
        const std::uint64_t moment =
            moments.at(process.host)->accounts.host.value_or(HostAccount{}).use.at_work_ns;
        // An idle child takes no snapshots, so one that has not said that it ended is still there.
        if (moment >= use.start_ns &&
            (moment <= use.end_ns || (!process.has_ended && process.role == Role::helper)))
            add(process);
    }
    for (auto& [key, account] : sums) report.accounts.push_back(std::move(account));
}

void weigh_findings(Report& report) {
    const Rooms rooms(report);
    for (Finding& finding : report.findings) choose_resource(finding, rooms);
    excuse_ends_that_fit(report, rooms);
}

}  // namespace stepleak::analyzer

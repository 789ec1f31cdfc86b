#include "account/accounts.hpp"

#include <algorithm>
#include <numeric>

#include "account/forecast.hpp"
#include "account/out_of_memory.hpp"
#include "account/usage.hpp"
#include "records/fields.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {
namespace {

HostAccount host_account(const ProcessUsage& usage, SnapshotIndex snapshot) {
    const auto value = [&](Gauge gauge) { return usage.value(gauge, {}, snapshot); };
    HostAccount account;
    account.resident = value(Gauge::resident_bytes);
    account.private_bytes = usage.gauges.at(Gauge::private_bytes, {}, snapshot);
    account.shared = usage.gauges.at(Gauge::shared_bytes, {}, snapshot);
    for (const SiteHistory& site : usage.process.sites)
        add_saturating(account.in_sites, site.pool.resource.device ? 0 : site.at(snapshot).bytes);
    account.slack = usage.host_slack(snapshot);
    account.shim = value(Gauge::shim_bytes);
    account.unexplained = account.resident - account.in_sites - account.slack - account.shim;
    account.threads = value(Gauge::threads);
    account.descriptors = value(Gauge::descriptors);
    return account;
}

class DeviceUsage {
public:
    DeviceUsage(const ProcessUsage& usage, int device) : usage_(usage), device_(device) {}

    [[nodiscard]] DeviceAccount account() const {
        const SnapshotIndex snapshot = fullest();
        DeviceAccount account;
        account.device = device_;
        add_sites(snapshot, account);
        const std::int64_t in_cache =
            value(Gauge::torch_reserved_bytes, snapshot) - value(Gauge::torch_allocated_bytes, snapshot);
        account.fragmented = value(Gauge::torch_fragmented_bytes, snapshot);
        account.cached = std::max<std::int64_t>(in_cache - account.fragmented, 0) +
                         value(Gauge::pool_cached_bytes, snapshot);
        account.total = usage_.gauges.at(Gauge::device_total_bytes, device_, snapshot);
        account.process = usage_.gauges.at(Gauge::device_process_bytes, device_, snapshot);
        if (!account.process) return account;
        account.context = value(Gauge::device_context_bytes, snapshot);
        account.context_has_earlier = usage_.process.info.was_attached();
        const std::int64_t gained = *account.process - account.context;
        account.unexplained =
            std::max<std::int64_t>(gained - value(Gauge::device_tracked_bytes, snapshot), 0);
        if (gained > 0)
            account.explained_share =
                1 - static_cast<double>(account.unexplained) / static_cast<double>(gained);
        return account;
    }

    // What is left at the top of a step, if the caches give everything back.
    [[nodiscard]] std::optional<std::int64_t> room() const {
        const SnapshotIndex last = usage_.last_at_work();
        const std::int64_t total = value(Gauge::device_total_bytes, last);
        if (total == 0) return std::nullopt;
        const Axis& steps = usage_.timeline.steps;
        const SnapshotIndex before =
            steps.size() > 1 ? steps[steps.size() - 2].snapshot : std::max(last, 1U) - 1;
        return total - value(Gauge::device_used_bytes, last) + value(Gauge::device_tracked_bytes, last) -
               usage_.gauges.highest(Gauge::device_peak_bytes, device_, before, last);
    }

private:
    [[nodiscard]] std::span<const Reading> readings(Gauge gauge) const {
        return usage_.gauges.readings(gauge, device_);
    }

    [[nodiscard]] std::int64_t value(Gauge gauge, SnapshotIndex snapshot) const {
        return usage_.value(gauge, device_, snapshot);
    }

    [[nodiscard]] SnapshotIndex fullest() const {
        const bool is_own = !readings(Gauge::device_process_bytes).empty();
        Reading best{usage_.last_at_work(), -1};
        for (const Reading& reading :
             readings(is_own ? Gauge::device_process_bytes : Gauge::device_tracked_bytes)) {
            const bool is_at_work = reading.snapshot <= usage_.last_at_work();
            if (reading.value > best.value || (reading.value == best.value && is_at_work)) best = reading;
        }
        return best.snapshot;
    }

    void add_sites(SnapshotIndex snapshot, DeviceAccount& account) const {
        for (const SiteHistory& site : usage_.process.sites) {
            if (site.pool.resource != Resource::memory_of(device_)) continue;
            std::int64_t& part = site.pool.holds(Contents::arrays)          ? account.tensors
                                 : site.pool.holds(Contents::communication) ? account.nccl
                                                                            : account.other_sites;
            add_saturating(part, site.at(snapshot).bytes);
        }
    }

    const ProcessUsage& usage_;
    int device_;
};

std::optional<HostAccount> last_host_account(const ProcessUsage& usage, const Filling& filling) {
    const std::span resident = usage.gauges.readings(Gauge::resident_bytes);
    if (resident.empty()) return std::nullopt;
    SnapshotIndex last = resident.front().snapshot;
    for (const Reading& reading : resident) {
        if (reading.snapshot <= usage.last_at_work()) last = reading.snapshot;
    }
    HostAccount account = host_account(usage, last);
    const std::uint64_t start = usage.process.info.monotonic_ns;
    const auto& snapshots = usage.process.snapshots;
    account.use = {.filling = filling,
                   .limit = usage.value(Gauge::memory_limit_bytes, {}, last),
                   .start_ns = start,
                   .at_work_ns = start + std::midpoint(snapshots[usage.first_at_work()].time_ns,
                                                       snapshots[usage.last_at_work()].time_ns),
                   .end_ns = start + snapshots.back().time_ns};
    return account;
}

}  // namespace

Accounts build_accounts(const ProcessUsage& usage, const Judgement& judgement,
                        std::span<const Growth> growths, const std::map<Resource, Filling>& fillings,
                        Symbolizer& symbolizer) {
    const Process& process = usage.process;
    const auto filling_of = [&](Resource resource) {
        return fillings.contains(resource) ? fillings.at(resource) : Filling{};
    };
    Accounts accounts;
    accounts.cuda_backend = process.info.property("cuda_backend");
    accounts.by_resource = judgement.accounts;
    for (const Lead& lead : judgement.leads) accounts.drifts.push_back(lead.drift);
    accounts.host = last_host_account(usage, filling_of({}));
    for (const int device : usage.gauges.devices()) {
        const DeviceUsage device_usage(usage, device);
        DeviceAccount& account = accounts.devices.emplace_back(device_usage.account());
        if (const auto room = device_usage.room())
            account.forecast =
                time_to_fill(static_cast<double>(*room), filling_of(Resource::memory_of(device)));
    }
    for (Account& account : accounts.by_resource) {
        if (account.resource.device) {
            account.forecast =
                std::ranges::find(accounts.devices, *account.resource.device, &DeviceAccount::device)
                    ->forecast;
        } else if (account.limit > 0 && account.resource != Resource{}) {
            account.forecast = time_to_fill(account.limit - account.total, filling_of(account.resource));
        }
    }
    accounts.out_of_memory = explain_out_of_memory(usage, growths, accounts.drifts, symbolizer);
    const auto end = static_cast<SnapshotIndex>(process.snapshots.size() - 1);
    accounts.driver_calls = usage.value(Gauge::driver_calls, {}, end);
    accounts.driver_bytes = usage.value(Gauge::driver_acquired_bytes, {}, end);
    for (const CommunicatorRecord& record : process.communicators) {
        const bool is_new = record.event == format::CommunicatorEvent::created;
        ++(is_new ? accounts.communicators_created : accounts.communicators_destroyed);
    }
    return accounts;
}

}  // namespace stepleak::analyzer

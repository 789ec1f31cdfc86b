#include <algorithm>

#include "accounts/books.hpp"
#include "accounts/totals.hpp"

namespace stepleak::analyzer {
namespace {

class DeviceBooks {
public:
    DeviceBooks(const Books& books, int device) : books_(books), device_(device) {}

    void look_for_drifts(std::vector<Drift>& drifts) const {
        // Where NVML hides the process, the device's whole use is the only sign of growth.
        const bool is_own = !readings(Gauge::device_process_bytes).empty();
        books_.look_for_drift(
            is_own ? DriftKind::device : DriftKind::shared_device, device_,
            readings(is_own ? Gauge::device_process_bytes : Gauge::device_used_bytes),
            [&](const Reading& reading) {
                return reading.value - value(Gauge::device_tracked_bytes, reading.snapshot);
            },
            drifts);
        books_.look_for_drift(
            DriftKind::device_cache, device_, readings(Gauge::torch_reserved_bytes),
            [&](const Reading& reading) {
                return reading.value - value(Gauge::torch_allocated_bytes, reading.snapshot);
            },
            drifts);
    }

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
        account.total = books_.gauges.at(Gauge::device_total_bytes, device_, snapshot);
        account.process = books_.gauges.at(Gauge::device_process_bytes, device_, snapshot);
        if (!account.process) return account;
        account.context = value(Gauge::device_context_bytes, snapshot);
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
        const SnapshotIndex last = books_.last_at_work();
        const std::int64_t total = value(Gauge::device_total_bytes, last);
        if (total == 0) return std::nullopt;
        const Axis& steps = books_.timeline.steps;
        const SnapshotIndex before =
            steps.size() > 1 ? steps[steps.size() - 2].snapshot : std::max(last, 1U) - 1;
        return total - value(Gauge::device_used_bytes, last) + value(Gauge::device_tracked_bytes, last) -
               books_.gauges.highest(Gauge::device_peak_bytes, device_, before, last);
    }

private:
    [[nodiscard]] std::span<const Reading> readings(Gauge gauge) const {
        return books_.gauges.readings(gauge, device_);
    }

    [[nodiscard]] std::int64_t value(Gauge gauge, SnapshotIndex snapshot) const {
        return books_.value(gauge, device_, snapshot);
    }

    [[nodiscard]] SnapshotIndex fullest() const {
        const bool is_own = !readings(Gauge::device_process_bytes).empty();
        Reading best{books_.last_at_work(), -1};
        for (const Reading& reading :
             readings(is_own ? Gauge::device_process_bytes : Gauge::device_tracked_bytes)) {
            const bool is_at_work = reading.snapshot <= books_.last_at_work();
            if (reading.value > best.value || (reading.value == best.value && is_at_work)) best = reading;
        }
        return best.snapshot;
    }

    void add_sites(SnapshotIndex snapshot, DeviceAccount& account) const {
        const auto sum = [&](Domain domain) {
            return live_bytes(books_.process, [&](const SiteHistory& site) {
                return site.device == device_ && site.domain == domain;
            })[snapshot];
        };
        account.tensors = sum(Domain::cuda_tensor);
        account.nccl = sum(Domain::nccl);
        account.other_sites = sum(Domain::cuda);
    }

    const Books& books_;
    int device_;
};

}  // namespace

void settle_device(const Books& books, int device, Accounts& accounts) {
    const DeviceBooks device_books(books, device);
    device_books.look_for_drifts(accounts.drifts);
    DeviceAccount account = device_books.account();
    if (const auto room = device_books.room())
        account.forecast = books.forecast(device, *room, accounts.drifts);
    accounts.devices.push_back(account);
}

}  // namespace stepleak::analyzer

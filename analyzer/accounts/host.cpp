#include <numeric>

#include "accounts/books.hpp"
#include "accounts/totals.hpp"

namespace stepleak::analyzer {
namespace {

HostAccount host_account(const Books& books, SnapshotIndex snapshot, std::int64_t in_sites) {
    const auto value = [&](Gauge gauge) { return books.value(gauge, {}, snapshot); };
    HostAccount account;
    account.resident = value(Gauge::resident_bytes);
    account.private_bytes = books.gauges.at(Gauge::private_bytes, {}, snapshot);
    account.shared = books.gauges.at(Gauge::shared_bytes, {}, snapshot);
    account.in_sites = in_sites;
    account.slack = value(Gauge::heap_slack_bytes) + value(Gauge::python_slack_bytes);
    account.shim = value(Gauge::shim_bytes);
    account.unexplained = account.resident - account.in_sites - account.slack - account.shim;
    account.threads = value(Gauge::threads);
    account.descriptors = value(Gauge::descriptors);
    return account;
}

}  // namespace

void settle_host(const Books& books, Accounts& accounts) {
    const std::span resident = books.gauges.readings(Gauge::resident_bytes);
    if (resident.empty()) return;
    const std::vector in_sites =
        live_bytes(books.process, [](const SiteHistory& site) { return !site.device; });

    // A forked child's inherited pages are resident from the start, and turn private as it writes to them.
    const std::span own = books.gauges.readings(Gauge::private_bytes);
    const bool copies = books.process.info.origin == format::Origin::fork && !own.empty();
    // The slack is read together with the private bytes, and more rarely than the resident ones.
    const auto unexplained = [&](const Reading& reading) {
        const HostAccount account = host_account(books, reading.snapshot, in_sites[reading.snapshot]);
        return account.unexplained + (copies ? reading.value - account.resident : 0);
    };
    books.look_for_drift(copies ? DriftKind::copy_on_write : DriftKind::resident, {},
                         own.empty() ? resident : own, unexplained, accounts.drifts);
    for (const auto& [kind, gauge] : {std::pair{DriftKind::heap_slack, Gauge::heap_slack_bytes},
                                      {DriftKind::python_slack, Gauge::python_slack_bytes},
                                      {DriftKind::threads, Gauge::threads},
                                      {DriftKind::descriptors, Gauge::descriptors}}) {
        books.look_for_drift(kind, {}, books.gauges.readings(gauge), &Reading::value, accounts.drifts);
    }

    SnapshotIndex last = resident.front().snapshot;
    for (const Reading& reading : resident) {
        if (reading.snapshot <= books.last_at_work()) last = reading.snapshot;
    }
    HostAccount account = host_account(books, last, in_sites[last]);
    const std::uint64_t start = books.process.info.monotonic_ns;
    const auto& snapshots = books.process.snapshots;
    account.use = {.filling = books.filling({}, accounts.drifts),
                   .limit = books.value(Gauge::memory_limit_bytes, {}, last),
                   .start_ns = start,
                   .at_work_ns = start + std::midpoint(snapshots[books.first_at_work()].time_ns,
                                                       snapshots[books.last_at_work()].time_ns),
                   .end_ns = start + snapshots.back().time_ns};
    accounts.host = account;
}

}  // namespace stepleak::analyzer

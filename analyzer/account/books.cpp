#include "account/books.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

using Kind = Resource::Kind;

double value_at(const Readings& readings, SnapshotIndex snapshot) {
    const auto later = std::ranges::upper_bound(readings, snapshot, {}, &Reading::snapshot);
    return later == readings.begin() ? 0 : static_cast<double>(std::prev(later)->value);
}

std::vector<SnapshotIndex> snapshots_of(const Readings& readings) {
    std::vector<SnapshotIndex> snapshots(readings.size());
    std::ranges::transform(readings, snapshots.begin(), &Reading::snapshot);
    return snapshots;
}

double pinned_at(const Process& process, Place place, SnapshotIndex snapshot) {
    const auto censuses = process.pinned.find(place);
    if (censuses == process.pinned.end() || censuses->second.empty() ||
        censuses->second.begin()->first > snapshot)
        return 0;
    return static_cast<double>(bytes_in(census_at(censuses->second, snapshot)));
}

void split_free_space(Parts& parts, double free, double pinned) {
    parts[Part::pinned] = std::clamp(pinned, 0.0, std::max(free, 0.0));
    parts[Part::free] = free - parts[Part::pinned];
}

// Without surveys, as in format 1, the slow gauges stand in for them.
std::vector<SnapshotIndex> host_surveys(const ProcessUsage& usage, const Readings& total) {
    std::vector<SnapshotIndex> surveys;
    const bool has_slack = usage.has(Gauge::heap_slack_bytes);
    for (const Reading& reading : total) {
        const bool is_surveyed =
            usage.process.untouched.empty() || usage.process.untouched.contains(reading.snapshot);
        const std::span slack = usage.gauges.readings(Gauge::heap_slack_bytes);
        if (is_surveyed &&
            (!has_slack || std::ranges::binary_search(slack, reading.snapshot, {}, &Reading::snapshot)))
            surveys.push_back(reading.snapshot);
    }
    return surveys.empty() ? snapshots_of(total) : surveys;
}

Books host_books(const ProcessUsage& usage) {
    const Process& process = usage.process;
    const Readings resident = usage.readings(resident_gauge(usage));
    Books books{.resource = {}, .surveys = host_surveys(usage, resident)};
    const Readings copied = copied_bytes(usage);
    const std::span inherited = usage.gauges.readings(Gauge::inherited_bytes);
    // A forked child starts with its parent's pages and its parent's allocators, which are counted there.
    const bool is_forked = process.info.origin == format::Origin::fork;
    const std::int64_t at_fork =
        !is_forked ? 0 : (inherited.empty() ? resident.front() : inherited.front()).value;
    std::set<SnapshotIndex> moments;
    for (const Readings* readings : {&resident, &copied}) {
        for (const Reading& reading : *readings) moments.insert(moments.end(), reading.snapshot);
    }
    for (const SnapshotIndex snapshot : moments) {
        const double own = std::max(
            value_at(resident, snapshot) - static_cast<double>(at_fork) + value_at(copied, snapshot), 0.0);
        books.total.push_back(
            {snapshot, static_cast<std::int64_t>(own) + usage.value(Gauge::unrecorded_bytes, {}, snapshot)});
    }
    const auto is_on_host = [&process](SiteId id) {
        return process.site(id) != nullptr && process.site(id)->pool.is_on_host();
    };
    const SnapshotIndex first = books.surveys.front();
    books.known_parts = [=, &usage, &process,
                         live = live_bytes(process,
                                           [](const SiteHistory& site) { return site.pool.is_on_host(); }),
                         surveys = books.surveys](SnapshotIndex snapshot) {
        const auto later = std::ranges::upper_bound(surveys, snapshot);
        const SnapshotIndex survey = later == surveys.begin() ? first : *std::prev(later);
        Parts parts = {{Part::live, live[survey] - (is_forked ? live[first] : 0)},
                       {Part::untouched, -bytes_in(census_at(process.untouched, survey), is_on_host)},
                       {Part::stepleak, usage.value(Gauge::shim_bytes, {}, survey)}};
        split_free_space(
            parts, static_cast<double>(usage.host_slack(survey) - (is_forked ? usage.host_slack(first) : 0)),
            pinned_at(process, {}, survey));
        if (!copied.empty()) parts[Part::copied] = value_at(copied, snapshot);
        if (usage.has(Gauge::unrecorded_bytes))
            parts[Part::unrecorded] = static_cast<double>(usage.value(Gauge::unrecorded_bytes, {}, snapshot));
        return parts;
    };
    // Copies and unrecorded children are read on their own, and count at once.
    for (const Readings& readings : {copied, usage.readings(Gauge::unrecorded_bytes)}) {
        for (std::size_t i = 1; i < readings.size(); ++i) {
            const SnapshotIndex snapshot = readings[i].snapshot;
            const bool is_calm =
                value_at(resident, snapshot) - value_at(resident, books.survey_at(snapshot)) <
                static_cast<double>(readings[i].value - readings.front().value) / 8;
            const auto place = std::ranges::lower_bound(books.surveys, snapshot);
            if (is_calm && snapshot > first && (place == books.surveys.end() || *place != snapshot))
                books.surveys.insert(place, snapshot);
        }
    }
    books.limit = static_cast<double>(usage.value(Gauge::memory_limit_bytes, {}, usage.last_at_work()));
    return books;
}

Books device_books(const ProcessUsage& usage, int device) {
    const Gauge gauge = device_gauge(usage, device);
    Books books{Resource::memory_of(device), usage.readings(gauge, device)};
    books.surveys = snapshots_of(books.total);
    books.remainder = gauge == Gauge::device_used_bytes ? Part::others : Part::unexplained;
    books.known_parts = [&usage, device](SnapshotIndex snapshot) {
        const auto value = [&](Gauge one) { return static_cast<double>(usage.value(one, device, snapshot)); };
        const double free = value(Gauge::torch_reserved_bytes) - value(Gauge::torch_allocated_bytes) +
                            value(Gauge::pool_cached_bytes);
        Parts parts = {{Part::live, value(Gauge::device_tracked_bytes) - free},
                       {Part::context, value(Gauge::device_context_bytes)}};
        split_free_space(parts, free, pinned_at(usage.process, device, snapshot));
        return parts;
    };
    books.limit = static_cast<double>(usage.value(Gauge::device_total_bytes, device, usage.last_at_work()));
    return books;
}

Books shared_books(const ProcessUsage& usage) {
    Books books{{Kind::shared_memory}, usage.readings(Gauge::shared_memory_used_bytes)};
    books.surveys = snapshots_of(books.total);
    books.remainder = Part::others;
    const auto is_shared = [](const SiteHistory& site) {
        return site.pool.resource.kind == Kind::shared_memory;
    };
    books.known_parts = [live = live_bytes(usage.process, is_shared)](SnapshotIndex snapshot) {
        return Parts{{Part::live, live[snapshot]}};
    };
    books.limit =
        static_cast<double>(usage.value(Gauge::shared_memory_total_bytes, {}, usage.last_at_work()));
    return books;
}

Books count_books(const ProcessUsage& usage, Kind kind) {
    Books books{{kind}, usage.readings(count_gauge(kind))};
    books.surveys = snapshots_of(books.total);
    books.known_parts = [&usage, kind](SnapshotIndex snapshot) {
        std::int64_t count = 0;
        for (const SiteHistory& site : usage.process.item_sites) {
            if (site.pool.resource.kind == kind && site.stack != 0)
                add_saturating(count, site.at(snapshot).blocks);
        }
        return Parts{{Part::live, count}};
    };
    const Gauge limit = kind == Kind::descriptors ? Gauge::descriptor_limit
                        : kind == Kind::threads   ? Gauge::thread_limit
                                                  : Gauge::process_limit;
    books.limit = static_cast<double>(usage.value(limit, {}, usage.last_at_work()));
    return books;
}

// It is the least that has ever been left over. So freeing it takes nothing off what is unexplained.
void add_earlier_part(Books& books) {
    const auto known_parts = [all = books.known_parts](SnapshotIndex snapshot) {
        Parts parts = all(snapshot);
        parts.erase(Part::context);
        return parts;
    };
    Readings earlier;
    for (const SnapshotIndex survey : books.surveys) {
        const auto left =
            static_cast<std::int64_t>(value_at(books.total, survey) - sum_of(known_parts(survey)));
        earlier.push_back({survey, std::max<std::int64_t>(
                                       earlier.empty() ? left : std::min(left, earlier.back().value), 0)});
    }
    earlier.front().snapshot = 0;
    books.known_parts = [known_parts, earlier](SnapshotIndex snapshot) {
        Parts parts = known_parts(snapshot);
        parts[Part::earlier] = value_at(earlier, snapshot);
        return parts;
    };
}

}  // namespace

void Account::add(const Account& other) {
    const bool has_rates = other.unit == unit;
    const bool was_shared = is_shared_with_others();
    // A total that all processes share is counted once, and what this one has of it comes off the rest.
    const auto add_parts = [&](Parts& own, const Parts& more, double& sum, double more_sum) {
        for (const auto& [part, amount] : more) {
            if (was_shared && part == Part::others) continue;
            own[part] += amount;
            if (was_shared) own[Part::others] -= amount;
        }
        if (!was_shared) sum += more_sum;
    };
    add_parts(parts, other.parts, total, other.total);
    if (has_rates) add_parts(rates, other.rates, per_unit, other.per_unit);
    if (has_rates) mapped_files_per_unit = std::max(mapped_files_per_unit, other.mapped_files_per_unit);
    grows |= has_rates && other.grows;
    if (other.forecast && (!forecast || (other.forecast->unit == forecast->unit &&
                                         other.forecast->units_left < forecast->units_left)))
        forecast = other.forecast;
    if (other.limit > 0 && (limit == 0 || other.limit < limit)) limit = other.limit;
}

double sum_of(const Parts& parts) {
    double sum = 0;
    for (const auto& [part, amount] : parts) sum += amount;
    return sum;
}

Parts Books::parts_at(SnapshotIndex snapshot) const {
    Parts parts = known_parts(snapshot);
    const double rest = value_at(total, snapshot) - sum_of(parts);
    parts[remainder] = rest;
    return parts;
}

SnapshotIndex Books::survey_at(SnapshotIndex snapshot) const {
    const auto later = std::ranges::upper_bound(surveys, snapshot);
    return later == surveys.begin() ? *later : *std::prev(later);
}

Parts Books::gains(SnapshotIndex first, SnapshotIndex last) const {
    Parts parts = parts_at(survey_at(last));
    for (const auto& [part, amount] : parts_at(survey_at(first))) parts[part] -= amount;
    return parts;
}

Gauge resident_gauge(const ProcessUsage& usage) {
    return usage.has(Gauge::anonymous_bytes) ? Gauge::anonymous_bytes : Gauge::resident_bytes;
}

Gauge device_gauge(const ProcessUsage& usage, int device) {
    if (usage.has(Gauge::device_process_bytes, device)) return Gauge::device_process_bytes;
    return usage.has(Gauge::device_used_bytes, device) ? Gauge::device_used_bytes
                                                       : Gauge::device_tracked_bytes;
}

Gauge count_gauge(Kind kind) {
    return kind == Kind::descriptors ? Gauge::descriptors
           : kind == Kind::threads   ? Gauge::threads
                                     : Gauge::children;
}

Readings copied_bytes(const ProcessUsage& usage) {
    if (usage.process.info.origin != format::Origin::fork) return {};
    // All shared pages stand in for the inherited ones, as in format 1.
    Readings readings =
        usage.readings(usage.has(Gauge::anonymous_bytes) ? Gauge::inherited_bytes : Gauge::shared_bytes);
    const std::int64_t at_first = readings.empty() ? 0 : readings.front().value;
    for (Reading& reading : readings) reading.value = at_first - reading.value;
    return readings;
}

std::vector<Books> open_books(const ProcessUsage& usage) {
    std::vector<Books> all;
    if (usage.has(resident_gauge(usage))) all.push_back(host_books(usage));
    for (const int device : usage.gauges.devices()) all.push_back(device_books(usage, device));
    if (usage.has(Gauge::shared_memory_used_bytes)) all.push_back(shared_books(usage));
    for (const Kind kind : {Kind::descriptors, Kind::threads, Kind::processes})
        all.push_back(count_books(usage, kind));
    std::erase_if(all, [](const Books& books) { return books.total.empty(); });
    for (Books& books : all) {
        if (usage.process.info.was_attached() && books.remainder == Part::unexplained)
            add_earlier_part(books);
    }
    return all;
}

Account draw_up(const ProcessUsage& usage, const Books& books, const std::optional<Movement>& growth) {
    const std::optional<Movement> stretch = growth ? growth : usage.later_half();
    Account account{books.resource};
    account.parts = books.parts_at(books.survey_at(stretch ? stretch->last : usage.last_at_work()));
    account.total = sum_of(account.parts);
    account.limit = books.limit;
    if (!stretch) return account;
    account.unit = stretch->unit;
    account.units = stretch->to - stretch->from;
    account.grows = growth.has_value();
    const auto position = [&](SnapshotIndex snapshot) {
        return usage.timeline.position(usage.process, stretch->unit, books.survey_at(snapshot));
    };
    // A survey comes when the total has moved, so without growth the last one stands for the end.
    const double length =
        growth ? position(stretch->last) - position(stretch->first) : stretch->to - stretch->from;
    account.rates = books.gains(stretch->first, stretch->last);
    for (auto& [part, rate] : account.rates) rate /= std::max(length, 1e-3);
    account.per_unit = sum_of(account.rates);
    if (books.resource.kind != Kind::host_memory) return account;
    if (const auto files = usage.growth_in_bytes(usage.readings(Gauge::mapped_file_bytes));
        files && files->unit == account.unit)
        account.mapped_files_per_unit = files->per_unit;
    return account;
}

}  // namespace stepleak::analyzer

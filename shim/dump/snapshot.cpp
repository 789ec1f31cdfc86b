#include "dump/snapshot.hpp"

#include <array>

#include "dump/dump.hpp"
#include "dump/writer.hpp"
#include "ledger/sites.hpp"

namespace stepleak::shim {
namespace {

// Sites beyond this stay marked as changed, and go into the next snapshot.
constexpr std::size_t fullest_payload = format::max_record_size - 64;
// A peak lists the sites that hold at least this part of it.
constexpr std::int64_t smallest_share_of_peak = 10'000;

constinit Payload payload;
constinit std::array<std::int64_t, format::domain_count> written_peaks{};

void add_counters(const Locked& locked, SiteId site, Counters counters) {
    define_site(locked, site);
    payload.number(site).signed_number(counters.bytes).signed_number(counters.blocks);
}

void write_peak(const Locked& locked, Domain domain) {
    const SiteTable& table = sites(locked);
    const SiteTable::DomainTotal& total = table.total(domain);
    payload.clear();
    payload.number(domain).number(total.snapshot_before_peak).number(total.peak_bytes);
    for (std::size_t number = 1; number <= table.size(); ++number) {
        const auto site = static_cast<SiteId>(number);
        if (table[site].domain != domain) continue;
        const Counters counters = table.at_peak(site);
        if (counters.bytes * smallest_share_of_peak >= total.peak_bytes) add_counters(locked, site, counters);
    }
    write_record(locked, format::Record::peak, payload);
}

}  // namespace

std::uint32_t write_snapshot(const Locked& locked, format::Boundary boundary, std::uint64_t number,
                             format::Coverage coverage, std::string_view label) {
    SiteTable& table = sites(locked);
    payload.clear();
    payload.number(table.snapshots() + 1).number(boundary).number(number).number(dump_time());
    payload.number(coverage).text(label);
    std::size_t count = 0;
    for (const SiteId site : table.changed()) {
        if (payload.size() > fullest_payload) break;
        if (table[site].live != table[site].written) add_counters(locked, site, table[site].live);
        ++count;
    }
    write_record(locked, format::Record::snapshot, payload);
    table.end_snapshot(count);
    return table.snapshots();
}

void write_peaks(const Locked& locked, bool every_rise) {
    for (std::size_t index = 0; index < written_peaks.size(); ++index) {
        const auto domain = static_cast<Domain>(index);
        const std::int64_t peak = sites(locked).total(domain).peak_bytes;
        if (peak <= written_peaks[index] + (every_rise ? 0 : written_peaks[index] / 20)) continue;
        written_peaks[index] = peak;
        write_peak(locked, domain);
    }
}

void reset_written_peaks() {
    written_peaks.fill(0);
    payload.release();
}

}  // namespace stepleak::shim

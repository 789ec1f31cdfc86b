#include "dump/snapshot.hpp"

#include <optional>

#include "dump/definitions.hpp"
#include "dump/dump.hpp"
#include "dump/writer.hpp"
#include "ledger/sites.hpp"
#include "python/spares.hpp"

namespace stepleak::shim {
namespace {

// Sites beyond this stay marked as changed, and go into the next snapshot.
constexpr std::size_t fullest_payload = format::max_record_size - 64;
// A peak lists the sites that hold at least this part of it.
constexpr std::int64_t smallest_share_of_peak = 10'000;

constinit Payload payload;

void add_counters(const Locked& locked, SiteId site, Counters counters) {
    define_site(locked, site);
    payload.number(site).signed_number(counters.bytes).signed_number(counters.blocks);
}

void write_peak(const Locked& locked, PoolId pool) {
    const SiteTable& table = sites(locked);
    const PoolTotal& total = table[pool];
    define_pool(locked, pool);
    payload.clear();
    payload.number(pool).number(total.snapshot_before_peak).number(total.peak_bytes);
    for (std::size_t number = 1; number <= table.size(); ++number) {
        const auto site = static_cast<SiteId>(number);
        if (table[site].pool != pool) continue;
        const Counters counters = table.at_peak(site);
        if (counters.bytes * smallest_share_of_peak >= total.peak_bytes) add_counters(locked, site, counters);
    }
    write_record(locked, format::Record::peak, payload);
}

// As in the ledger, what a sampled block stands for beyond itself comes off the untraced site.
void count_spare(const Locked& locked, const Spare& spare, Map<Counters>& by_site) {
    const auto add = [&](SiteId site, std::size_t size, std::int64_t blocks) {
        if (site == SiteId::none || blocks == 0) return;
        if (Counters* counters = by_site.find_or_add(static_cast<std::uint64_t>(site))) {
            counters->bytes += static_cast<std::int64_t>(size) * blocks;
            counters->blocks += blocks;
        }
    };
    const std::optional<LiveBlock> block = find_host_block(locked, spare.block);
    if (block) add(block->site, block->size, block->weight);
    add(sites(locked).untraced_site(built_in_pool("python")), spare.size,
        1 - (block ? std::int64_t{block->weight} : 0));
}

}  // namespace

std::uint32_t write_snapshot(const Locked& locked, const Occasion& occasion, std::uint64_t number,
                             format::Coverage coverage) {
    define_step_kind(locked, occasion.step_kind);
    SiteTable& table = sites(locked);
    payload.clear();
    payload.number(table.snapshots() + 1).number(occasion.boundary).number(occasion.step_kind);
    payload.number(number).number(dump_time()).number(coverage).text(occasion.label);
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
    for (std::size_t number = 1; number <= sites(locked).totals().size(); ++number) {
        const auto pool = static_cast<PoolId>(number);
        PoolTotal& total = sites(locked)[pool];
        if (total.peak_bytes <= total.written_peak_bytes + (every_rise ? 0 : total.written_peak_bytes / 20))
            continue;
        total.written_peak_bytes = total.peak_bytes;
        write_peak(locked, pool);
    }
}

void write_python_spares(const Locked& locked, std::uint32_t snapshot) {
    Scoped<Vector<Spare>> spares;
    if (!list_python_spares(spares)) return;
    Scoped<Map<Counters>> by_site;
    for (const Spare& spare : spares) count_spare(locked, spare, by_site);
    payload.clear();
    payload.number(snapshot);
    by_site.for_each([&locked](std::uint64_t site, Counters counters) {
        add_counters(locked, static_cast<SiteId>(site), counters);
    });
    write_record(locked, format::Record::spares, payload);
}

void reset_snapshot_buffer() { payload.release(); }

}  // namespace stepleak::shim

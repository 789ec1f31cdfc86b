// The counters of each site.
#pragma once

#include <cstdint>
#include <span>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "ledger/ledger.hpp"

namespace stepleak::shim {

struct Counters {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;

    bool operator==(const Counters&) const = default;
};

// Numbers the pools that have sites, from 1. The dump uses the same numbers.
enum class PoolId : std::uint16_t { none };

struct PoolTotal {
    Pool pool;
    std::int64_t bytes = 0;
    std::int64_t peak_bytes = 0;
    std::int64_t written_peak_bytes = 0;  // As the dump has it.
    std::uint32_t peak_serial = 0;
    std::uint32_t snapshot_before_peak = 0;
};

struct alignas(64) Site {
    Counters live;
    Counters written;  // As the dump has them.
    Counters at_peak;  // Valid while peak_serial is that of the pool; until then `live` still is.
    std::uint32_t peak_serial;
    StackId stack;
    PoolId pool;
    bool changed;  // Since the last snapshot.
};

// Guarded by the lock.
//
// It also keeps what was live at each pool's peak, in constant time: a new peak only takes a serial
// number, and a site saves its counters when it first changes after that.
class SiteTable {
public:
    static std::uint64_t key_of(std::uint64_t stack_hash, Pool pool) {
        return (stack_hash + pool.key() * 2) | 1;
    }

    [[nodiscard]] SiteId find(std::uint64_t key) const {
        const SiteId* id = by_key_.find(key);
        return id != nullptr ? *id : SiteId::none;
    }

    // Without memory, these stop tracking and give `none`.
    SiteId add(std::uint64_t key, StackId stack, Pool pool);
    SiteId site_of(StackId stack, Pool pool);
    SiteId untraced_site(PoolKindId kind) { return site_of(StackId::none, Pool(kind)); }

    void charge(SiteId id, Counters change) {
        Site& site = (*this)[id];
        PoolTotal& total = (*this)[site.pool];
        if (site.peak_serial != total.peak_serial) {
            site.peak_serial = total.peak_serial;
            site.at_peak = site.live;
        }
        site.live.bytes += change.bytes;
        site.live.blocks += change.blocks;
        total.bytes += change.bytes;
        if (total.bytes > total.peak_bytes) {
            total.peak_bytes = total.bytes;
            ++total.peak_serial;
            total.snapshot_before_peak = snapshots_;
        }
        if (!site.changed) mark_changed(id);
    }

    Site& operator[](SiteId id) const { return sites_[static_cast<std::size_t>(id) - 1]; }
    [[nodiscard]] std::size_t key_count() const { return by_key_.size(); }
    [[nodiscard]] std::size_t size() const { return sites_.size(); }
    PoolTotal& operator[](PoolId id) const { return totals_[static_cast<std::size_t>(id) - 1]; }
    [[nodiscard]] std::span<PoolTotal> totals() const { return totals_; }
    [[nodiscard]] Pool pool_of(SiteId id) const { return (*this)[(*this)[id].pool].pool; }
    [[nodiscard]] Counters at_peak(SiteId id) const;

    [[nodiscard]] std::span<const SiteId> changed() const { return {changed_.data(), changed_.size()}; }
    // The snapshot has written the first `count` of the changed sites.
    void end_snapshot(std::size_t count);
    // The sequence number of the last snapshot.
    [[nodiscard]] std::uint32_t snapshots() const { return snapshots_; }

    void release();

private:
    PoolId id_of(Pool pool);
    void mark_changed(SiteId id);

    Vector<Site> sites_;
    Map<SiteId> by_key_;  // Several keys may lead to one site, such as two instructions of a line.
    Map<SiteId> by_stack_;
    Vector<SiteId> changed_;
    Vector<PoolTotal> totals_;
    std::uint32_t snapshots_ = 0;
};

inline SiteTable& sites(const Locked& /*locked*/) {
    static constinit SiteTable table;
    return table;
}

}  // namespace stepleak::shim

// Live blocks and the counters of their sites: what hooks report to and snapshots read from.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "ledger/kinds.hpp"

namespace stepleak::shim {

using format::Contents;

enum class SiteId : std::uint32_t { none };

struct Counters {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;

    bool operator==(const Counters&) const = default;
};

// Numbers the pools that have sites, from 1. The dump uses the same numbers.
enum class PoolId : std::uint16_t { none };

struct Total {
    std::int64_t bytes = 0;
    std::int64_t peak_bytes = 0;
    std::int64_t written_peak_bytes = 0;  // As the dump has it.
    std::uint32_t peak_serial = 0;
    std::uint32_t snapshot_before_peak = 0;
};

struct PoolTotal : Total {
    Pool pool;
    std::int64_t at_host_peak = 0;  // Kept as a site's `at_peak` is.
    std::uint32_t host_peak_serial = 0;
};

struct alignas(64) Site {
    Counters live;
    Counters written;  // As the dump has them.
    Counters at_peak;  // Valid while peak_serial is that of the pool; until then `live` still is.
    std::uint32_t peak_serial;
    StackId stack;
    PoolId pool;
    bool changed;         // Since the last snapshot.
    bool is_workspace;    // See tensor_peaks.hpp.
    std::uint16_t looks;  // See arrays.hpp.
};

// The counters of each site. Guarded by the lock.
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

    void add_to(Total& total, std::int64_t bytes) const {
        total.bytes += bytes;
        if (total.bytes <= total.peak_bytes) return;
        total.peak_bytes = total.bytes;
        ++total.peak_serial;
        total.snapshot_before_peak = snapshots_;
    }

    void charge(SiteId id, Counters change) {
        Site& site = (*this)[id];
        PoolTotal& total = (*this)[site.pool];
        if (site.peak_serial != total.peak_serial) {
            site.peak_serial = total.peak_serial;
            site.at_peak = site.live;
        }
        site.live.bytes += change.bytes;
        site.live.blocks += change.blocks;
        add_to(total, change.bytes);
        if (total.pool.is_on_device()) {
            std::int64_t& on_all_devices = device_bytes_by_kind_[static_cast<std::size_t>(total.pool.kind)];
            domain_peak_ = std::max(domain_peak_, on_all_devices += change.bytes);
        } else if (total.pool.resource() == format::ResourceKind::host_memory) {
            if (total.host_peak_serial != host_.peak_serial) {
                total.host_peak_serial = host_.peak_serial;
                total.at_host_peak = total.bytes - change.bytes;
            }
            add_to(host_, change.bytes);
        }
        if (!site.changed) mark_changed(id);
    }

    Site& operator[](SiteId id) const { return sites_[static_cast<std::size_t>(id) - 1]; }
    [[nodiscard]] std::size_t key_count() const { return by_key_.size(); }
    [[nodiscard]] std::size_t size() const { return sites_.size(); }
    void forget_keys() { by_key_.release(); }  // A site is found again by its stack.
    PoolTotal& operator[](PoolId id) const { return totals_[static_cast<std::size_t>(id) - 1]; }
    [[nodiscard]] std::span<PoolTotal> totals() const { return totals_; }
    [[nodiscard]] Pool pool_of(SiteId id) const { return (*this)[(*this)[id].pool].pool; }
    [[nodiscard]] Counters at_peak(SiteId id) const;
    // Of all the pools of the host's memory together.
    [[nodiscard]] Total& host() { return host_; }
    [[nodiscard]] std::int64_t at_host_peak(const PoolTotal& total) const {
        return total.host_peak_serial == host_.peak_serial ? total.at_host_peak : total.bytes;
    }
    // The most that the pools of one kind have held at once on all devices.
    [[nodiscard]] std::int64_t domain_peak() const { return domain_peak_; }

    [[nodiscard]] std::span<const SiteId> changed() const { return {changed_.data(), changed_.size()}; }
    // The snapshot has written the first `count` of the changed sites.
    void end_snapshot(std::size_t count);
    // The sequence number of the last snapshot.
    [[nodiscard]] std::uint32_t snapshots() const { return snapshots_; }

    void empty();  // The sites stay, with no counts.
    void release();

private:
    PoolId id_of(Pool pool);
    void mark_changed(SiteId id);

    Vector<Site> sites_;
    Map<SiteId> by_key_;  // Several keys may lead to one site, such as two instructions of a line.
    Map<SiteId> by_stack_;
    Vector<SiteId> changed_;
    Vector<PoolTotal> totals_;
    Total host_;
    std::uint32_t snapshots_ = 0;
    std::int64_t domain_peak_ = 0;
    std::array<std::int64_t, max_kinds> device_bytes_by_kind_{};
};

inline SiteTable& sites(const Locked& /*locked*/) {
    static constinit SiteTable table;
    return table;
}

struct LiveBlock {
    Address address;
    std::size_t size;
    SiteId site;
    Contents contents;
    std::uint32_t birth;   // The sequence number of the first snapshot after its allocation.
    std::uint32_t weight;  // How many blocks it stands for: more if it is a sample, or a proxy.
};

// The site of the calling thread's stack. The caller must not hold the lock.
SiteId current_site(const Inside&, Pool pool);

// Moves a site's counters, for memory whose life the caller follows by itself.
void charge(const Locked&, SiteId site, std::int64_t bytes, std::int64_t blocks);

// Blocks that do not come from malloc or Python. Each kind of pool has its own addresses, so a tensor may
// start where its segment does.
void add_block(const Locked&, SiteId site, Address address, std::size_t size);
std::optional<LiveBlock> remove_block(const Locked&, PoolKindId kind, Address address);

// For a block whose address is not known. It lies where no pointer leads.
constexpr Address address_for_handle(Address handle) { return handle + highest_user_address; }

// The block from malloc or from Python that starts at `address`, if it has a site.
std::optional<LiveBlock> find_host_block(const Locked&, Address address);

// Visits every block that has a site, in no order. Mappings are not blocks.
void for_each_block(const Locked&, void (*visit)(const LiveBlock&, void* context), void* context);

// One of the job's own mappings. Unlike blocks, they can be released in parts.
struct Mapping {
    Address start = 0;
    Address end = 0;
    SiteId site{};              // `none` in reserved address space.
    bool was_reserved = false;  // Only then does it count by its protection.
    bool is_lazy = false;       // An allocator's arena, say. It counts by its resident pages,
    std::size_t touched = 0;    // as last measured.
    bool is_arena = false;      // A pool reports the blocks in it, so its own site has none of it.
};

std::span<const Mapping> all_mappings(const Locked&);
const Mapping* find_mapping(const Locked&, Address address);

// This replaces whatever was recorded in the range. With the site `none` it is only reserved.
void add_mapping(const Locked&, SiteId site, Address start, std::size_t size);

void add_lazy_mapping(const Locked&, SiteId site, Address start, std::size_t size);
void measure_lazy_mappings(const Locked&);

// False if no mapping of the host's memory has the address.
bool make_mapping_an_arena(const Locked&, Address address);

bool has_reservation(const Locked&, Address start, std::size_t size);

// Charges the reserved parts of the range to the site. With `none`, such parts are reserved again.
void commit_mappings(const Locked&, SiteId site, Address start, std::size_t size);

// Gives the site of the lowest mapping that lost bytes, or `none`.
SiteId remove_mappings(const Locked&, Address start, std::size_t size);

// Takes host memory out of the heap and mmap pools, because another pool counts it from now on. A
// heap block goes only if it starts at `address` and the range covers it.
void hand_over_host_range(const Locked&, Address address, std::size_t size);

// Undoes that for memory that the job still has.
void take_back_host_range(const Locked&, Address address);

// Drops all blocks and mappings. Ids stay valid, since other threads may still have some.
void empty_ledger(const Locked&);

// Drops all blocks, mappings, sites and stacks.
void reset_ledger(const Locked&);

}  // namespace stepleak::shim

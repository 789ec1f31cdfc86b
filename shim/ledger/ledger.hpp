// Live blocks and the counters of their sites: what hooks report to and snapshots read from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/guards.hpp"
#include "ledger/kinds.hpp"

namespace stepleak::shim {

using format::Contents;

enum class SiteId : std::uint32_t { none };

struct LiveBlock {
    Address address;
    std::size_t size;
    SiteId site;
    Contents contents;
    std::uint32_t birth;   // The sequence number of the first snapshot after its allocation.
    std::uint32_t weight;  // How many blocks it stands for; 1 unless its caller is sampled.
};

// The site of the calling thread's stack. The caller must not hold the lock.
SiteId current_site(const Inside&, Pool pool);

// Moves a site's counters, for memory whose life the caller follows by itself.
void charge(const Locked&, SiteId site, std::int64_t bytes, std::int64_t blocks);

// Blocks that do not come from malloc or Python. Each kind of pool has its own addresses, so a tensor may
// start where its segment does.
void add_block(const Locked&, SiteId site, Address address, std::size_t size);
std::optional<LiveBlock> remove_block(const Locked&, PoolKindId kind, Address address);

// The block from malloc or from Python that starts at `address`, if it has a site.
std::optional<LiveBlock> find_host_block(const Locked&, Address address);

// Visits every block that has a site, in no order. Mappings are not blocks.
void for_each_block(const Locked&, void (*visit)(const LiveBlock&, void* context), void* context);

// The job's own mappings. Unlike blocks, they can be released in parts.
// This replaces whatever was recorded in the range. With the site `none` it is only reserved.
void add_mapping(const Locked&, SiteId site, Address start, std::size_t size);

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

// Drops all blocks, mappings, sites and stacks.
void reset_ledger(const Locked&);

}  // namespace stepleak::shim

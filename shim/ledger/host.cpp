#include "ledger/host.hpp"

#include "ledger/arrays.hpp"
#include "ledger/current_site.hpp"

namespace stepleak::shim {
namespace {

// What it takes to work out the untraced site of the heap, or of Python's pools.
struct Untraced {
    // Memory that is both in a site and in the allocator's count, and so comes off that count. On the heap,
    // these are the blocks that a sampled one stands for. In the pools, they are all traced blocks too.
    Counters in_sites;
    std::int64_t traced_while_muted = 0;  // Bytes that came, less those that went.
    std::int64_t muted_bytes = 0;         // As of the last settling,
    std::int64_t counted_bytes = 0;       // as is this,
    std::uint32_t settled_for = 0;        // which was for the snapshot with this sequence number.
};

constinit Untraced heap;
constinit Untraced pools;
constinit std::int64_t small_traced_heap_bytes = 0;
constinit Map<std::uint32_t> counts_of_proxies;

bool is_settled(const Locked& locked, const Untraced& state) {
    return state.settled_for == sites(locked).snapshots() + 1;
}

bool is_sampled(int bits) {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local std::uint64_t draws = 0;
    ++draws;
    return (mix(address_of(&draws), draws) & ((std::uint64_t{1} << bits) - 1)) == 0;
}

// `sign` is 1 as the block comes and -1 as it goes.
inline void account(const Locked& locked, const Block& block, std::size_t rounded_size, std::int64_t sign) {
    const std::int64_t weight = sign * (std::int64_t{1} << block.weight_bits);
    sites(locked).charge(block.site, {weight * static_cast<std::int64_t>(block.size), weight});
    Untraced& state = block.pooled != 0 ? pools : heap;
    const std::int64_t blocks = block.pooled != 0 ? weight : weight - sign;
    state.in_sites.bytes += blocks * static_cast<std::int64_t>(rounded_size);
    state.in_sites.blocks += blocks;
    if (block.caller == 0) return;
    if (block.pooled == 0) small_traced_heap_bytes += sign * static_cast<std::int64_t>(rounded_size);
    if (callers.is_muted(static_cast<CallerId>(block.caller)))
        state.traced_while_muted += weight * static_cast<std::int64_t>(rounded_size);
}

[[gnu::noinline]] void note_end_of_survivor(const Locked& locked, Address address, const Block& block) {
    if (block.birth < losses.born_before) {
        const std::int64_t bytes = blocks_like(block, weight_of(locked, address, block)).rounded_bytes;
        losses.bytes += bytes;
        if (std::int64_t* own = losses.by_share.find_or_add(Losses::share_of(block))) *own += bytes;
    }
    if (std::uint32_t count = 0; block.is_proxy != 0 && counts_of_proxies.take(address, count))
        charge_unseen_blocks(locked, block.site, block.pooled != 0, blocks_like(block, -std::int64_t{count}));
}

inline void leave(const Locked& locked, Address address, const Block& block, std::size_t rounded_size) {
    if (block.pooled != 0) rounded_size = pool_block_size(block.size);
    account(locked, block, rounded_size, -1);
    if (block.caller == 0) return;
    callers.note_release(static_cast<CallerId>(block.caller), block.birth);
    if (callers.is_survivor(block.birth)) note_end_of_survivor(locked, address, block);
}

[[gnu::always_inline]] inline bool enter(const Locked& locked, Address address, std::size_t rounded_size,
                                         const Block& block) {
    Block* place = host_blocks.add(locked, address);
    if (place == nullptr) [[unlikely]] {
        stop_for_lack_of_memory();
        return false;
    }
    // The last block at this address was freed unseen: by a signal handler, or by a call that no hook covers.
    if (place->site != SiteId::none) [[unlikely]]
        leave(locked, address, *place, place->size);
    *place = block;
    account(locked, block, rounded_size, 1);
    if (block.caller != 0) callers.note_allocation(static_cast<CallerId>(block.caller));
    return true;
}

void settle(const Locked& locked, Untraced& state, PoolKindId kind, Counters counted) {
    const Counters untraced{counted.bytes - state.in_sites.bytes, counted.blocks - state.in_sites.blocks};
    state.muted_bytes = untraced.bytes + state.traced_while_muted;
    state.counted_bytes = counted.bytes;
    SiteTable& table = sites(locked);
    state.settled_for = table.snapshots() + 1;
    const SiteId id = table.untraced_site(kind);
    if (id == SiteId::none) return;
    const Counters old = table[id].live;
    table.charge(id, {untraced.bytes - old.bytes, untraced.blocks - old.blocks});
}

Counters count_untraced_heap() {
    Counters counted;
    for (const ThreadRecord* record = first_thread_record(); record != nullptr; record = record->next) {
        counted.bytes += record->untraced_bytes.get();
        counted.blocks += record->untraced_blocks.get();
    }
    return counted;
}

}  // namespace

[[gnu::noinline]] bool HostBlocks::share_cell(Address address) {
    ++sharings_;
    std::uint32_t* count = sharers_.find_or_add(cell_of(address) + 1);
    if (count != nullptr) ++*count;
    return count != nullptr;
}

[[gnu::noinline]] bool HostBlocks::leave_shared_cell(Address address) {
    std::uint32_t* count = sharers_.find(cell_of(address) + 1);
    if (count != nullptr && --*count == 0) sharers_.erase(cell_of(address) + 1);
    return count != nullptr;
}

void HostBlocks::release() {
    zero_pages(filter_.data(), sizeof filter_ + sizeof recent_);
    older_.release();
    sharers_.release();
    size_ = 0;
}

bool trace_host_block(const Inside& inside, const HostAllocation& allocation, const void* frame) {
    const int weight_bits = allocation.caller != CallerId{} ? callers.sampling_bits(allocation.caller) : 0;
    if (weight_bits != 0 && !is_sampled(weight_bits)) return false;

    host_blocks.prefetch(allocation.address);
    Block block{};
    block.site = site_above(inside, frame, {Pool(allocation.kind), allocation.caller != CallerId{}});
    if (block.site == SiteId::none) return false;
    const Locked locked;
    if (!locked) return false;
    block.size = allocation.size;
    block.caller = static_cast<std::uint32_t>(allocation.caller);
    block.weight_bits = weight_bits;
    block.pooled = static_cast<std::uint64_t>(allocation.pooled);
    block.birth = sites(locked).snapshots() + 1;
    if (on_traced_block != nullptr) [[unlikely]]
        on_traced_block(locked, allocation, block.site);
    const bool is_entered = enter(locked, allocation.address, allocation.rounded_size, block);
    if (allocation.kind == built_in_pool("cpu_tensor")) note_array(locked, block.site, allocation.size);
    return is_entered;
}

std::optional<Block> untrace_host_block(const Locked& locked, Address address, std::size_t rounded_size,
                                        bool pooled) {
    // Python frees a large block through its own allocator first, and that calls free().
    if (pooled) {
        const Block* found = host_blocks.find(locked, address);
        if (found == nullptr || found->pooled == 0) return std::nullopt;
    }
    Block block{};
    if (!host_blocks.take(locked, address, block)) return std::nullopt;
    leave(locked, address, block, rounded_size);
    return block;
}

void retrace_host_block(const Locked& locked, Address address, std::size_t rounded_size, const Block& block) {
    Block reborn = block;
    reborn.is_proxy = 0;
    reborn.birth = sites(locked).snapshots() + 1;
    enter(locked, address, rounded_size, reborn);
}

void untrace_pooled_blocks(const Locked& locked,
                           bool (*is_gone)(const Locked&, Address block, std::size_t size)) {
    Scoped<Vector<Address>> addresses;
    host_blocks.for_each(locked, [&](Address address, const Block& block) {
        if (block.pooled != 0 && is_gone(locked, address, block.size) && !addresses.push_back(address))
            stop_for_lack_of_memory();
    });
    for (const Address address : addresses) untrace_host_block(locked, address, 0, true);
}

void settle_untraced_heap(const Locked& locked) {
    settle(locked, heap, built_in_pool("heap"), count_untraced_heap());
}

void settle_untraced_python(const Locked& locked, Counters in_all_pools) {
    settle(locked, pools, built_in_pool("python"), in_all_pools);
}

std::int64_t bytes_of_muted_callers(const Locked& /*locked*/) { return heap.muted_bytes + pools.muted_bytes; }

std::uint32_t weight_of(const Locked& /*locked*/, Address address, const Block& block) {
    const std::uint32_t* more = block.is_proxy != 0 ? counts_of_proxies.find(address) : nullptr;
    return (1U << block.weight_bits) + (more != nullptr ? *more : 0);
}

// The heap's are rounded as the C library does it, since no other allocator may be asked under the lock.
UnseenBlocks blocks_like(const Block& block, std::int64_t count) {
    const std::size_t rounded = block.pooled != 0
                                    ? pool_block_size(block.size)
                                    : std::max(pool_block_size(block.size + word_size), 4 * word_size);
    return {{count * static_cast<std::int64_t>(block.size), count},
            count * static_cast<std::int64_t>(rounded)};
}

// Unless the untraced site is up to date, it does not have the blocks yet.
void charge_unseen_blocks(const Locked& locked, SiteId site, bool pooled, const UnseenBlocks& blocks) {
    if (blocks.counters == Counters{}) return;
    Untraced& state = pooled ? pools : heap;
    state.in_sites.bytes += blocks.rounded_bytes;
    state.in_sites.blocks += blocks.counters.blocks;
    // Whichever site loses goes first, or the pool would seem to peak.
    const bool is_gain = blocks.rounded_bytes > 0;
    if (!is_gain) sites(locked).charge(site, blocks.counters);
    if (is_settled(locked, state)) {
        state.muted_bytes -= blocks.rounded_bytes;
        charge(locked, sites(locked).untraced_site(pooled ? built_in_pool("python") : built_in_pool("heap")),
               -blocks.rounded_bytes, -blocks.counters.blocks);
    }
    if (is_gain) sites(locked).charge(site, blocks.counters);
}

UnseenBlocks make_proxy(const Locked& locked, Address address, std::uint32_t count) {
    Block* block = host_blocks.find(locked, address);
    std::uint32_t* own = block != nullptr && count != 0 ? counts_of_proxies.find_or_add(address) : nullptr;
    if (own == nullptr) return {};
    *own += count;
    block->is_proxy = 1;
    return blocks_like(*block, count);
}

std::optional<std::int64_t> bytes_of_small_blocks(const Locked& locked) {
    if (!is_settled(locked, heap) || (pools.settled_for != 0 && !is_settled(locked, pools)))
        return std::nullopt;
    return heap.counted_bytes + small_traced_heap_bytes + pools.counted_bytes;
}

std::int64_t estimate_small_blocks(const Locked& /*locked*/) {
    return count_untraced_heap().bytes + small_traced_heap_bytes + pools.counted_bytes;
}

void reset_host_blocks() {
    counts_of_proxies.release();
    losses.restart(0);
    small_traced_heap_bytes = 0;
    host_blocks.release();
    callers.release();
    heap = pools = {};
    for (ThreadRecord* record = first_thread_record(); record != nullptr; record = record->next) {
        record->untraced_bytes.set(0);
        record->untraced_blocks.set(0);
    }
}

}  // namespace stepleak::shim

#include "ledger/steady_growth.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace stepleak::shim {
namespace {

constexpr int fewest_eighths = 4;

void add(UnseenBlocks& sum, const UnseenBlocks& more, std::int64_t sign = 1) {
    sum.counters.bytes += sign * more.counters.bytes;
    sum.counters.blocks += sign * more.counters.blocks;
    sum.rounded_bytes += sign * more.rounded_bytes;
}

UnseenBlocks scaled(const UnseenBlocks& blocks, double factor) {
    const auto scale = [factor](std::int64_t value) {
        return static_cast<std::int64_t>(static_cast<double>(value) * factor);
    };
    return {{scale(blocks.counters.bytes), scale(blocks.counters.blocks)}, scale(blocks.rounded_bytes)};
}

}  // namespace

SteadyGrowth::Bytes SteadyGrowth::choose_proxies(const Locked& locked, Births births,
                                                 const Map<bool>& left_out) {
    release();
    births_ = births;
    host_blocks.for_each(locked, [&](Address address, const Block& block) {
        if (!is_recent(block) || left_out.find(address) != nullptr) return;
        Share* share = shares_.find_or_add(Losses::share_of(block));
        if (share == nullptr || !proxies_.push_back(address)) return;
        add(share->proxies, blocks_like(block, weight_of(locked, address, block)));
        share->eighths |= 1U << std::uint64_t{block.birth - births.first} * 8 / (births.last - births.first);
        share->remainder = 0.5;
        share->pooled = block.pooled != 0;
    });
    Bytes bytes;
    shares_.for_each([&](std::uint64_t key, Share& share) {
        const std::int64_t* lost = losses.by_share.find(key);
        const std::int64_t net = share.proxies.rounded_bytes - (lost != nullptr ? *lost : 0);
        if (std::popcount(share.eighths) < fewest_eighths || 2 * net < share.proxies.rounded_bytes ||
            !keys_.push_back(key))
            return;
        share.net_part = static_cast<double>(net) / static_cast<double>(share.proxies.rounded_bytes);
        bytes.all += net;
        if (sites(locked).pool_of(static_cast<SiteId>(key / 2)).kind == built_in_pool("heap"))
            bytes.native += net;
    });
    return bytes;
}

void SteadyGrowth::set_charge(const Locked& locked, std::uint64_t key, Share& share, UnseenBlocks blocks) {
    add(blocks, std::exchange(share.charged, blocks), -1);
    charge_unseen_blocks(locked, static_cast<SiteId>(key / 2), share.pooled, blocks);
}

void SteadyGrowth::charge(const Locked& locked, double factor) {
    if (std::exchange(factor_, factor) == factor) return;
    for (const std::uint64_t key : keys_) {
        Share& share = *shares_.find(key);
        set_charge(locked, key, share, scaled(share.proxies, factor * share.net_part));
    }
}

// Only the difference moves. On the untraced site blocks count with their rounded size, so the whole charge
// would make a peak on its way through.
void SteadyGrowth::hand_over_to_proxies(const Locked& locked) {
    for (const Address address : proxies_) {
        const Block* block = host_blocks.find(locked, address);
        Share* share =
            block != nullptr && is_recent(*block) ? shares_.find(Losses::share_of(*block)) : nullptr;
        if (share == nullptr) continue;
        share->remainder += factor_ * share->net_part * weight_of(locked, address, *block);
        const auto count = static_cast<std::uint32_t>(std::min<double>(share->remainder, 1U << 30));
        share->remainder -= count;
        add(share->handed_over, make_proxy(locked, address, count));
    }
    for (const std::uint64_t key : keys_) {
        Share& share = *shares_.find(key);
        set_charge(locked, key, share, share.handed_over);
    }
    release();
}

void SteadyGrowth::release() {
    shares_.release();
    keys_.release();
    proxies_.release();
    factor_ = 0;
}

}  // namespace stepleak::shim

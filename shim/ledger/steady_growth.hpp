// Keeps the sites that grew steadily before the hooks fell asleep growing while they sleep.
//
// Their recent survivors are *proxies* for the blocks that come unseen. The sites are charged as the sleep
// goes on. At its end each proxy takes its share as a weight, so that the charge leaves when the proxy does.
#pragma once

#include <cstdint>

#include "base/containers.hpp"
#include "ledger/host.hpp"

namespace stepleak::shim {

class SteadyGrowth {
public:
    // Snapshots' sequence numbers. The last is left out.
    struct Births {
        std::uint32_t first = 0;
        std::uint32_t last = 0;
    };

    struct Bytes {
        std::int64_t all = 0;
        std::int64_t native = 0;
    };

    // Chooses the live blocks of that time whose sites kept some throughout it. Gives their rounded bytes,
    // less the `losses` of those sites. `left_out` has addresses.
    Bytes choose_proxies(const Locked&, Births births, const Map<bool>& left_out);

    // Makes the charge this many times the proxies themselves.
    void charge(const Locked&, double factor);

    void hand_over_to_proxies(const Locked&);

    void release();

private:
    struct Share {
        UnseenBlocks proxies;
        UnseenBlocks charged;
        UnseenBlocks handed_over;
        double net_part;  // Of the proxies. The others took the place of older blocks.
        double remainder;
        std::uint8_t eighths;  // A bit for each eighth of the time in which one was born.
        bool pooled;
    };

    [[nodiscard]] bool is_recent(const Block& block) const {
        return block.caller != 0 && block.birth >= births_.first && block.birth < births_.last;
    }

    static void set_charge(const Locked&, std::uint64_t key, Share& share, UnseenBlocks blocks);

    Map<Share> shares_;
    Vector<std::uint64_t> keys_;  // Of the steady ones.
    Vector<Address> proxies_;
    Births births_;
    double factor_ = 0;
};

}  // namespace stepleak::shim

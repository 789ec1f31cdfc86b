// Learns which allocations need no stack, because their blocks die young.
//
// A *caller* is a guess at the site that costs a few instructions: a hash of the stack pointer, the
// return address, the Python instruction and the size class. In a training loop nearly all blocks come
// from callers whose blocks never outlive two *periods* (steps, or clock ticks). Those are *muted*,
// and only counted from then on. A caller that is new, or whose survivors grow in number, is traced
// every time, so the series of a leaking site is whole however rarely it allocates.
//
// A muted caller that starts to leak shows in the untraced bytes, and an audit traces it again.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

using format::Coverage;

// 0 is never muted or sampled.
enum class CallerId : std::uint32_t {};

inline constexpr int caller_bits = 17;
inline constexpr std::size_t caller_count = std::size_t{1} << caller_bits;

// `call` is the hook's hash_of_call.
inline CallerId caller_of(std::uint64_t call, std::size_t size, std::uint32_t python_position) {
    const std::uint64_t key = call + (std::uint64_t{python_position} << 14) + size_class_of(size);
    return static_cast<CallerId>((key * golden_ratio) >> (64 - caller_bits));
}

// Only coverage, traces_any, is_traced and sampling_bits may be called without the lock.
class CallerTable {
public:
    // A hook asks this first, and so need not work out the caller.
    [[nodiscard]] bool traces_any() const { return traces_any_.get(); }

    [[nodiscard]] bool is_traced(CallerId caller) const {
        const auto index = static_cast<std::size_t>(caller);
        return (traced_[index / 64].load(std::memory_order_relaxed) >> index % 64 & 1) != 0;
    }

    // Whether or not an audit traces it at the moment.
    [[nodiscard]] bool is_muted(CallerId caller) const {
        const auto index = static_cast<std::size_t>(caller);
        return (muted_[index / 64] >> index % 64 & 1) != 0;
    }

    // One in 2^bits of the caller's blocks is traced. The rate halves each time the caller has another
    // few thousand live, which bounds the table at a logarithm of the leak.
    [[nodiscard]] int sampling_bits(CallerId caller) const {
        return static_cast<int>(
            std::min(at(caller).live.load(std::memory_order_relaxed) / 4096 + pressure_, 15U));
    }

    void note_allocation(CallerId caller) {
        Caller& state = at(caller);
        state.live.store(state.live.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        ++state.born_now;
        if (!state.listed) list(caller);
    }

    // `birth` and the periods' starts are snapshot sequence numbers.
    [[nodiscard]] bool is_survivor(std::uint32_t birth) const { return birth < previous_period_start_; }

    void note_release(CallerId caller, std::uint32_t birth) {
        Caller& state = at(caller);
        state.live.store(state.live.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
        if (birth >= period_start_) {
            --state.born_now;
            if (++state.died_young == busy_deaths && state.calm_periods >= 0) set_muted(caller, true);
        } else if (!is_survivor(birth)) {
            --state.born_before;
        }
    }

    // A *survivor* is a block that has outlived two periods. Free lists give many callers a few that come
    // and go, so only a new high keeps a caller traced. With `any_survivor_counts`, each survivor does.
    void start_period(std::uint32_t next_birth, bool any_survivor_counts);
    void set_coverage(Coverage coverage);
    [[nodiscard]] Coverage coverage() const { return coverage_.get(); }
    // Samples all callers more thinly, for a table that has grown large.
    void set_pressure(unsigned bits) { pressure_ = bits; }

    void release();

private:
    static constexpr int busy_deaths = 1024;  // So many in one period mute a caller at once.
    static constexpr int calm_periods_to_mute = 6;
    // How much longer a survivor keeps its caller traced. Tracing costs more for a busy caller, which
    // allocates `busy_allocations` times in a period.
    static constexpr int periods_after_survivor = 48;
    static constexpr int periods_after_survivor_if_busy = 6;
    static constexpr std::uint32_t busy_allocations = 32;
    // Muting a caller with this many, such as a ring buffer, would show as a long climb of untraced bytes.
    static constexpr std::uint32_t many_survivors = 255;

    struct Caller {
        std::atomic<std::uint32_t> live;
        std::uint32_t born_now;     // Live blocks of this period,
        std::uint32_t born_before;  // and of the one before.
        std::uint16_t died_young;
        std::uint8_t most_survivors;   // At once, up to `many_survivors`.
        std::int8_t calm_periods : 7;  // Those with allocations and no survivor. Negative after one.
        bool listed : 1;
    };

    [[nodiscard]] Caller& at(CallerId caller) { return callers_[static_cast<std::size_t>(caller)]; }
    [[nodiscard]] const Caller& at(CallerId caller) const {
        return callers_[static_cast<std::size_t>(caller)];
    }
    void list(CallerId caller);
    void set_muted(CallerId caller, bool muted);
    bool age(CallerId caller, bool any_survivor_counts);

    alignas(small_page) std::array<Caller, caller_count> callers_{};
    std::array<std::atomic<std::uint64_t>, caller_count / 64> traced_{};
    std::array<std::uint64_t, caller_count / 64> muted_{};
    Vector<CallerId> listed_;  // Those with young blocks.
    std::uint32_t period_start_ = 0;
    std::uint32_t previous_period_start_ = 0;
    std::atomic<unsigned> pressure_{0};
    Relaxed<Coverage> coverage_{Coverage::none};
    Relaxed<bool> traces_any_{};
};

inline constinit CallerTable callers;

}  // namespace stepleak::shim

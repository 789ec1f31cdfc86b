#include "ledger/callers.hpp"

#include <algorithm>

namespace stepleak::shim {

void CallerTable::start_period(std::uint32_t next_birth, bool any_survivor_counts) {
    listed_.erase_if([&](CallerId caller) { return !age(caller, any_survivor_counts); });
    previous_period_start_ = period_start_;
    period_start_ = next_birth;
}

// True if the caller still has young blocks.
bool CallerTable::age(CallerId caller, bool any_survivor_counts) {
    Caller& state = at(caller);
    const std::uint32_t survivors = state.live.load(std::memory_order_relaxed) - state.born_now;
    if (state.born_before > 0 && (survivors > state.most_survivors || any_survivor_counts)) {
        state.most_survivors = std::clamp<std::uint32_t>(survivors, state.most_survivors, many_survivors);
        const bool is_costly = state.born_now + state.died_young >= busy_allocations && !any_survivor_counts;
        state.calm_periods = std::min<int>(
            state.calm_periods, is_costly ? -periods_after_survivor_if_busy : -periods_after_survivor);
    } else if (state.calm_periods < calm_periods_to_mute && (state.born_now > 0 || state.died_young > 0)) {
        ++state.calm_periods;
    }
    if (state.calm_periods < 0 || state.calm_periods == calm_periods_to_mute)
        set_muted(caller, state.calm_periods > 0);
    state.born_before = state.born_now;
    state.born_now = 0;
    state.died_young = 0;
    state.listed = state.born_before > 0;
    return state.listed;
}

void CallerTable::set_coverage(Coverage coverage) {
    if (coverage == coverage_.get()) return;
    coverage_.set(coverage);
    traces_any_.set(coverage == Coverage::selective || coverage == Coverage::all);
    for (std::size_t word = 0; word < traced_.size(); ++word) {
        const std::uint64_t selected = coverage == Coverage::all ? ~std::uint64_t{0} : ~muted_[word];
        traced_[word].store(traces_any() ? selected : 0, std::memory_order_relaxed);
    }
}

void CallerTable::release() {
    set_coverage(Coverage::none);
    zero_pages(callers_.data(), sizeof callers_);
    muted_.fill(0);
    listed_.release();
    period_start_ = previous_period_start_ = 0;
    pressure_ = 0;
}

void CallerTable::list(CallerId caller) {
    at(caller).listed = true;
    if (!listed_.push_back(caller)) stop_for_lack_of_memory();
}

void CallerTable::set_muted(CallerId caller, bool muted) {
    const std::size_t word = static_cast<std::size_t>(caller) / 64;
    const std::uint64_t bit = std::uint64_t{1} << static_cast<std::size_t>(caller) % 64;
    muted_[word] = muted ? muted_[word] | bit : muted_[word] & ~bit;
    if (coverage() == Coverage::selective) traced_[word].store(~muted_[word], std::memory_order_relaxed);
}

}  // namespace stepleak::shim

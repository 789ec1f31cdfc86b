// How to step out of the function at a return address. libunwind is asked once for each address, and its
// answer is cached with the frame's id. The cache is read without the lock.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/containers.hpp"
#include "base/guards.hpp"
#include "stacks/modules.hpp"

namespace stepleak::shim {

// Where the caller's stack pointer is.
enum class RuleKind : std::uint8_t {
    outermost,       // Or no unwind table, a signal frame, or a rule of another form.
    above_sp,        // sp + offset
    above_bp,        // bp + offset
    stored_near_bp,  // *(bp + offset), with the caller's bp at *bp: a function that realigns its stack.
};

// Loads a private copy of libunwind. Call it once, before the job has threads of its own.
bool load_libunwind();

// Fits one word, so that a reader never sees half of one. Offsets count words.
struct CachedRule {
    std::int64_t offset : 24;
    std::int64_t slots : 12;  // As pack_slots gives them.
    std::uint64_t kind : 2;
    std::uint64_t frame : 26;  // `none` if stacks leave this frame out.
};

namespace rule_cache {

struct Entry {
    std::atomic<Address> return_address;
    std::atomic<std::uint64_t> rule;
};

inline constexpr int index_bits = 16;
inline constexpr std::size_t index_mask = (std::size_t{1} << index_bits) - 1;
inline constinit std::array<Entry, index_mask + 1> entries{};

// Changes whenever the cache is emptied, which outdates the frames that threads remember.
inline constinit std::atomic<std::uint32_t> generation{1};

inline std::size_t home_of(Address address) { return (address * golden_ratio) >> (64 - index_bits); }

CachedRule add(Address return_address);

}  // namespace rule_cache

// `return_address` is not 0, and the caller is inside the shim without the lock.
inline CachedRule rule_for(Address return_address) {
    using namespace rule_cache;
    for (std::size_t index = home_of(return_address);; index = (index + 1) & index_mask) {
        const Address found = entries[index].return_address.load(std::memory_order_acquire);
        if (found == return_address) [[likely]] {
            return std::bit_cast<CachedRule>(entries[index].rule.load(std::memory_order_relaxed));
        }
        if (found == 0) return add(return_address);
    }
}

// Stacks leave out the frames of these two modules.
inline constinit AddressRange shim_code, interpreter_code;

void forget_rules_of_unloaded_modules(const Locked&);

// Around fork: the child must not inherit one of libunwind's locks. Neither call blocks another thread.
void pause_rule_derivation();
void resume_rule_derivation();
void reset_rule_cache();

}  // namespace stepleak::shim

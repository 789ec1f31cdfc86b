#include "stacks/native_stack.hpp"

#include <sys/auxv.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/system.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

// A longer jump is taken for another stack, or for a wrong rule.
constexpr std::size_t largest_frame = std::size_t{8} << 20;

// An address above all frames in the mapping of the thread's own stack. The kernel puts random bytes at the
// top of the first thread's, and the C library puts the thread's control block at the top of any other's.
Address top_of_own_stack() {
    const bool is_first_thread = system_call(SYS_gettid) == system_call(SYS_getpid);
    return is_first_thread ? getauxval(AT_RANDOM) : address_of(__builtin_thread_pointer());
}

}  // namespace

inline bool NativeStack::step(Registers& registers, FrameId& frame) {
    const CachedRule rule = rule_for(registers.ip);
    const auto kind = static_cast<RuleKind>(rule.kind);
    frame = static_cast<FrameId>(rule.frame);
    if (kind == RuleKind::outermost) return false;
    Address sp = (kind == RuleKind::above_sp ? registers.sp : registers.bp) + rule.offset * 8L;
    const SavedSlots slots = unpack_slots(rule.slots, rule.offset);
    Address saved_bp = slots.bp != 0 ? sp + slots.bp * 8L : 0;
    if (kind == RuleKind::stored_near_bp) [[unlikely]] {
        if (sp % 8 != 0 || !can_read(sp)) return false;
        sp = load<Address>(sp);
        saved_bp = registers.bp;
    }
    const Address saved_ip = sp + slots.ip * 8L;
    if (sp <= registers.sp || sp % 8 != 0 || !can_read(saved_ip)) return false;
    if (saved_bp != 0) {
        if (!readable_.contains(saved_bp)) return false;
        registers.bp = load<Address>(saved_bp);
    }
    registers.sp = sp;
    registers.ip = return_address_in(saved_ip);
    registers.ip_slot = saved_ip;
    return registers.ip != 0;
}

// The depth, from 1, of the innermost of the first `depth` frames that is gone; 0 if all are in place.
inline std::size_t NativeStack::innermost_changed_frame(std::size_t depth) const {
    const Entry* entry = entries_.data() + depth;
#pragma GCC unroll 4
    for (; entry != entries_.data(); --entry) {
        if (return_address_in(entry[-1].return_address_slot()) != entry[-1].return_address) break;
    }
    return entry - entries_.data();
}

void NativeStack::update(const void* frame) {
    const Address base = address_of(frame);
    Registers registers = registers_to_unwind_from(base);
    if (const Address lowest = std::min(base, registers.sp); !readable_.contains(lowest)) [[unlikely]]
        enter_stack_at(lowest);
    for (FrameId own{}; registers.sp <= base;) {
        if (step(registers, own)) continue;
        depth_ = 0;
        return;
    }
    // A guard page or a gap lies between the thread's own stack and any other.
    if (base < own_.start && can_read(own_.end)) own_.start = small_page_of(base);
    const std::uint32_t generation = rule_cache::generation.load(std::memory_order_relaxed);
    std::size_t old = generation == generation_ && !is_cut_short() && own_.contains(base) ? depth_ : 0;
    generation_ = generation;

    std::size_t fresh_count = 0;
    std::size_t kept = 0;
    while (fresh_count < max_depth) {
        while (old > 0 && entries_[old - 1].sp < registers.sp) --old;
        if (old > 0 && entries_[old - 1].sp == registers.sp &&
            entries_[old - 1].return_address == registers.ip && old + fresh_count < max_depth) {
            const std::size_t changed = innermost_changed_frame(old - 1);
            if (changed == 0) {
                kept = old;
                entries_[kept - 1] = Entry::of(registers);  // It may have called another function.
                break;
            }
            old = changed - 1;
        }
        Fresh& fresh = fresh_[fresh_count++];
        fresh.entry = Entry::of(registers);
        if (!step(registers, fresh.frame)) break;
    }

    std::uint64_t hash = hashes_[kept];
    while (fresh_count > 0) {
        const Fresh& fresh = fresh_[--fresh_count];
        entries_[kept] = fresh.entry;
        frames_[kept] = fresh.frame;
        hash = fresh.frame != FrameId::none ? mix(hash, static_cast<std::uint32_t>(fresh.frame)) : hash;
        hashes_[++kept] = hash;
    }
    depth_ = kept;
}

bool NativeStack::ends_at_signal() const {
    std::array<std::uint8_t, signal_return.size()> code{};
    return depth_ > 0 && copy_checked(code.data(), entries_[0].return_address, code.size()) &&
           code == signal_return;
}

void NativeStack::start_on_this_thread() {
    readable_ = {};
    own_.start = own_.end = top_of_own_stack();
    depth_ = 0;
}

void NativeStack::enter_stack_at(Address sp) {
    const AddressRange known = readable_;
    readable_ = {small_page_of(sp), small_page_of(sp) + small_page};
    if (sp < known.start && can_read(known.start)) {
        readable_.end = known.end;
    } else {
        depth_ = 0;
    }
}

bool NativeStack::extend_to(Address address) {
    if (address - readable_.end > largest_frame) return false;
    for (; readable_.end <= address; readable_.end += small_page) {
        if (!is_readable(readable_.end)) return false;
    }
    return true;
}

NativeStack* claim_native_stack() {
    ThreadRecord* record = claim_thread_record();
    if (record == nullptr) return nullptr;
    if (record->stack == nullptr) record->stack = map_pages(sizeof(NativeStack));
    auto* stack = static_cast<NativeStack*>(this_thread.stack = record->stack);
    if (stack != nullptr) stack->start_on_this_thread();
    return stack;
}

}  // namespace stepleak::shim
